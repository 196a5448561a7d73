"""Text in, frame out. Models import `levels`, so nothing here may import Polars."""
