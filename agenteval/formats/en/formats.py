"""Slots can be seconds long, so times have seconds. This order reads the same in every country."""

DATE_FORMAT = "Y-m-d"
TIME_FORMAT = "H:i:s"
DATETIME_FORMAT = "Y-m-d H:i:s"
