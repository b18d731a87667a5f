# The other end of a connection, in POSIX sh. Each request sets $mark and calls one function.
# Commands get the real standard error as 4, so that this shell's own remarks are not taken for theirs.
exec 3<&0 4>&2 2>/dev/null
shell=sh
[ -z "$BASH_VERSION" ] || shell=bash

# Ends an answer on both streams, with a status and whether the connection takes another request.
finish() {
    printf '\036%s\n' "$mark" >&4
    printf '\036%s%s %s\n' "$mark" "$1" "${2:-open}"
}

cut_at() {
    dd if=/dev/null of="$1" bs=1 seek="$2" 2>/dev/null
}

greet() {
    finish 0
    if [ $shell = sh ] && ! command -v setsid >/dev/null; then
        echo "it has neither bash nor setsid, so commands could not be stopped" >&4
        finish 1
        return
    fi
    case $1 in
        '~' | '~/'*) set -- "$HOME${1#?}" ;;
        /*) ;;
        *) set -- "./$1" ;;
    esac
    cd "$1" 2>&4 && uname -s && pwd -P
    finish $?
}

# Signals the command's group and, where /proc shows them, its children that have left that.
signal() {
    missed=1
    kill -"$1" -"$job" && missed=0
    for file in $(grep -l "STRANDS_COMMAND=$mark" /proc/[0-9]*/environ); do
        file=${file#/proc/}
        kill -"$1" "${file%/*}" && missed=0
    done
    return $missed
}

# Runs $1 with input from 5. The end of the connection's input, whatever the cause, ends it.
run() {
    if [ $shell = bash ]; then
        set -m
        STRANDS_COMMAND=$mark bash -c -- "$1" <&5 2>&4 3<&- 4>&- 5<&- &
        set +m
    else
        STRANDS_COMMAND=$mark setsid sh -c -- "$1" <&5 2>&4 3<&- 4>&- 5<&- &
    fi
    job=$!
    {
        read -r _
        trap '' HUP TERM
        signal TERM
        sleep 0.05
        signal 0 && sleep 1 && signal KILL
    } <&3 >/dev/null 4>&- &
    watcher=$!
    wait $job
    status=$?
    if kill -0 -$job; then
        # What is left running could write into the next answer, so it keeps this connection to itself.
        finish $status closing
        {
            while kill -0 -$job && kill -0 $watcher; do sleep 1; done
            kill $watcher
        } >/dev/null 3<&- 4>&- &
        wait $watcher
        exit
    fi
    kill $watcher
    wait $watcher
    finish $status
}

# Statuses from 100 stand for the errors in `file_error`.
check() {
    [ -e "$1" ] || return 100
    [ ! -d "$1" ] || return 101
    [ -f "$1" ] || return 102
    test "$2" "$1" || return 103
}

# Prints the file $1, if it has at most $2 bytes.
get() {
    (
        check "$1" -r || exit
        [ $(($(wc -c <"$1"))) -le "$2" ] || exit 104
        head -c "$2" "$1"
    ) </dev/null 2>&4
    finish $?
}

# Answers once when it is ready for the $2 bytes of the file $1, and again when they are in place.
put() {
    (
        file=$1
        if [ -L "$file" ]; then
            file=$(readlink -f "$file" && echo .) || exit 100
            file=${file%??}
        fi
        new=${file%/*}/.strands-$mark.tmp
        trap 'rm -f "$new"' EXIT
        if [ -e "$file" ]; then
            check "$file" -w && cp -p "$file" "$new"
        else
            mkdir -p "${file%/*}/" && true >"$new"
        fi || exit
        finish 0
        if [ "$2" = 0 ]; then true >"$new"; else head -c "$2" >"$new"; fi || exit 99
        [ $(($(wc -c <"$new"))) = "$2" ] || exit 99
        # Renaming would part it from its other names, or from an owner that the copy could not be given.
        if [ -e "$file" ] && { [ -n "$(find "$file" -links +1)" ] || { [ -O "$new" ] && [ ! -O "$file" ]; }; }; then
            # It grows first, so that a full disk is met while the old content is still whole.
            old=$(($(wc -c <"$file")))
            tail -c +$((old + 1)) "$new" >>"$file" || { cut_at "$file" $old; exit 99; }
            cat "$new" 1<>"$file" && cut_at "$file" "$2"
        else
            mv -f "$new" "$file"
        fi || exit 99
    ) 2>&4
    status=$?
    if [ $status = 99 ] || [ $status -gt 128 ]; then
        # Content that was not read must never be taken for requests.
        finish $status closing
        exit
    fi
    finish $status
}
