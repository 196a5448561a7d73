"""The site: settings, URLs, processes, accounts and the dashboard."""

__version__ = "0.1.0"
