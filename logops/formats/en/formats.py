"""Times on pages: to the second, and in the order that logs write them."""

DATE_FORMAT = SHORT_DATE_FORMAT = "Y-m-d"
TIME_FORMAT = "H:i:s"
DATETIME_FORMAT = SHORT_DATETIME_FORMAT = "Y-m-d H:i:s"
# Without Django's American 01/02/2030, which many would mean the other way round.
DATE_INPUT_FORMATS = ["%Y-%m-%d"]
