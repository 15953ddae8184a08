"""Personal data replaced by stand-ins of the same shape, so that a log can still be trained on."""
