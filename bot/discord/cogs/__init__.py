"""One module a command family. Every `Feature` defined here is loaded at start-up."""
