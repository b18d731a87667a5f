//! `LC_ALL=C`. Expected values are those of GNU's tools.

use crate::support::check;

#[test]
fn the_c_locale_goes_by_bytes() {
    check(
        r"printf 'caf\351!\n' | LC_ALL=C sed 's/[^[:print:]]//g'; echo é | LC_ALL=C sed 's/./x/g;s/\(x\)\1/y/'",
        "caf!\ny\n",
        0,
    );
    check(
        r"echo é | LC_ALL=C grep -c '[^[:print:]]'; echo é | grep -c '[^[:print:]]'; echo é | LC_ALL=C grep -c '^[é]\{2\}$'",
        "1\n0\n1\n",
        0,
    );
    check(
        r"echo é | LC_ALL=C grep -cP '^[\x80-\xff]{2}$'; echo É | LC_ALL=C grep -ic é; echo éa | LC_ALL=C grep -ow '\w'",
        "1\n0\na\n",
        0,
    );
    check(
        r#"echo éa | LC_ALL=C awk '{ print length, index($0, "a"), substr($0, 3), match($0, /a/), split($0, p, ""), toupper($0) }'"#,
        "3 3 a 3 3 éA\n",
        0,
    );
    check(
        r#"LC_ALL=C awk 'BEGIN { printf "%c%c|%3s|\n", 195, 169, "é"; s = "aé"; print gsub(/[\200-\377]/, "", s) }'"#,
        "é| é|\n2\n",
        0,
    );
}

#[test]
fn characters_are_counted_as_bytes() {
    check(
        r"export LC_ALL=C; echo é | wc -mL; expr length é; expr substr éa 3 1; expr index éa a; expr é : '.*'; printf 'é\tx\n' | expand -t4; echo ééé | fold -w4",
        "      3       0\n2\na\n3\n2\né  x\néé\né\n",
        0,
    );
    check(
        r"export LC_ALL=C; echo é | sed 's/x*/-/g' | od -An -tx1; echo éa | sed 'y/é/xy/;s/.*/\U&/'; echo éab | awk -v FIELDWIDTHS='2 1' '{ print $2 }'; echo 'éé éé a' | fmt -w8",
        " 2d c3 2d a9 2d 0a\nXYA\na\néé\néé a\n",
        0,
    );
}
