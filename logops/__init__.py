"""The site: settings, URLs, processes, accounts and the dashboard."""
