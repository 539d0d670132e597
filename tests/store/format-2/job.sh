echo "token $TOKEN"
echo "loss=$(($1 * $(cat "$2")))"
