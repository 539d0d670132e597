cat "$2"
