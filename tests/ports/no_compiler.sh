#!/bin/sh
# Stands in for a C compiler or an archiver, and leaves the file that it is asked for empty.
for argument; do
  case $argument in
    *.a | *.o) : >> "$(echo "$argument" | sed 's/^-Fo//; s/^-out://')" ;;
  esac
done
