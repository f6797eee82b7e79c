#!/bin/sh
# Runs git with its progress and complaints on standard output, to be read as they come.
# Usage: git-transfer.sh fetch --progress ...
exec git "$@" 2>&1
