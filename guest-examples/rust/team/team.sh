#!/bin/sh
# A team is a folder with a description and a list of members.
set -eu
team="out/${2:?a slug}"
case "$1" in
  create) mkdir -p out && mkdir "$team" && : >"$team/members" && echo "$3" >"$team/about" ;;
  describe) echo "$3" >"$team/about" ;;
  delete) rm -r "$team" ;;
esac
echo "$1 $2"
