"""The options, menus and buttons that several commands share."""
