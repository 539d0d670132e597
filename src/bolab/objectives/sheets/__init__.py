"""The one table reader, for table objectives, training data and earlier results."""
