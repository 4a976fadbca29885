# The soak's editor. $1 is a folder off the disk that fills, where each piece of work is noted once it is written.
set -e
kind=$(sed -n 's/^KIND //p' | head -n 1)
file=work/$SQUID_BOT_ISSUE.txt
mark="issue $SQUID_BOT_ISSUE mark $(cat /proc/sys/kernel/random/uuid)"

echo "$mark" >> "$file"
echo "$mark" >> "$1/marks"
sleep 1

case $kind-$SQUID_BOT_TASK in
broken-edit) echo BAD >> "$file" ;;
broken-*) sed -i '/^BAD$/d' "$file" ;;
odd-*) echo "not UTF-8" > "$(printf 'work/caf\351-%s' "$SQUID_BOT_ISSUE")" ;;
conflicting-*)
    sed -i '/^[<=>]\{7\}/d' shared.txt
    grep -qx "$SQUID_BOT_ISSUE" shared.txt || echo "$SQUID_BOT_ISSUE" >> shared.txt ;;
numbered-*) # takes the next free number, as a migration does: two at once merge cleanly and break main
    rm -f "numbers/$SQUID_BOT_ISSUE"
    last=$(sort -n numbers/* | tail -n 1)
    echo $((last + 1)) > "numbers/$SQUID_BOT_ISSUE" ;;
esac
