//! `awk`. Expected values are those of gawk.

use crate::support::check;

#[test]
fn computes() {
    check(
        r#"awk 'BEGIN { print 1/3, 2^53, 1e20, -2^2, 7%-3, 1 " " 2+3, !0, 010, 0x1f, 1==1.0, "10"<"9", int(-3.7), 2^3^2 }'"#,
        "0.333333 9007199254740992 100000000000000000000 -4 1 1 5 1 8 31 1 1 -3 512\n",
        0,
    );
    check(
        r#"echo '10 9 abc 1e1 +.5' | awk '{ print ($1>$2), ($3>$1), ($1==$4), $5+0, $6=="", x==0, x=="" }'"#,
        "1 1 1 0.5 1 1 1\n",
        0,
    );
    check(
        r#"awk 'BEGIN { printf "%5s|%-5d|%05.1f|%c%c|%x|%*d|%%|%.2s|%i\n", "é", 4.9, 2.55, 65, "hi", 255, 3, 1, "abc", "3x" }'"#,
        "    é|4    |002.5|Ah|ff|  1|%|ab|3\n",
        0,
    );
    check(
        r#"awk 'BEGIN { i = 5; print i++ + ++i, i--, i; i ^= 2; print i; print (1,2) in a; print 1 ? "a" : "b"; print -1 " " -1 }'"#,
        "12 7 6\n36\n0\na\n-1-1\n",
        0,
    );
    check(r#"awk 'BEGIN { CONVFMT = "%.2f"; OFMT = "%.1f"; x = 3.14159; print x, x "" }'"#, "3.1 3.14\n", 0);
    check("awk 'BEGIN { print 1/x }'", "", 2);
}

#[test]
fn splits_records() {
    check(
        r#"echo 'a b c' | awk '{ $5 = "e"; print; print NF; NF = 2; print; $0 = "x y z"; print $NF, $(NF-1) }'"#,
        "a b c  e\n5\na b\nz y\n",
        0,
    );
    check(
        "echo 'a|b||c' | awk -F'|' '{ print NF }'; echo 'a1b22c' | awk -F'[0-9]+' '{ print $3 }'; echo abc | awk -v FS= '{ print $2 }'",
        "4\nc\nb\n",
        0,
    );
    check(r#"printf 'a:b\nc:d\n' | awk '{ FS = ":"; print $1 }'"#, "a:b\nc\n", 0);
    check(
        r"printf '\n\na b\nc\n\n\nd\n' | awk -v RS= '{ print NR, NF, $NF }'; printf 'a12b3c' | awk -v RS='[0-9]+' '{ print $0, RT }'",
        "1 3 c\n2 1 d\na 12\nb 3\nc \n",
        0,
    );
    check(
        r#"echo abcdef | awk -v FIELDWIDTHS='1 2 *' '{ print $2, $3 }'; echo 'a,,"b,c",' | awk -v FPAT='[^,]*|"[^"]*"' '{ print NF, $3 }'"#,
        "bc def\n4 \"b,c\"\n",
        0,
    );
    check(
        r#"seq 6 | awk '/2/,/4/ { if ($1 == 3) next; print } NR == 5 { exit 3 } END { print "end", $0 }'"#,
        "2\n4\nend 5\n",
        3,
    );
}

#[test]
fn has_functions_and_arrays() {
    check(
        "awk 'function f(n) { return n < 2 ? n : f(n-1) + f(n-2) } function g(a) { h(a) } function h(b) { b[1] = 7 } BEGIN { g(z); print f(15), z[1], length(z) }'",
        "610 7 1\n",
        0,
    );
    check(
        "awk 'BEGIN { a[1][2] = 3; a[1][3]++; b[1,2] = 1; for (k in a[1]) print k, a[1][k]; print ((1,2) in b); delete b[1,2]; print length(b) }'",
        "2 3\n3 1\n1\n0\n",
        0,
    );
    check(
        r#"awk 'BEGIN { a["x"] = 2; a["y"] = 9; a["z"] = 5; PROCINFO["sorted_in"] = "@val_num_desc"; for (k in a) print k; n = asorti(a, d); print n, d[1] }'"#,
        "y\nz\nx\n3 x\n",
        0,
    );
    check(
        r#"awk 'BEGIN { print substr("hello", 0, 2), substr("hello", 2), substr("héllo", 2, 2), substr("hello", -1), substr("hello", 1.5, 2.5), index("héllo", "l"), toupper("é"), split("a b", p), p[2] }'"#,
        "he ello él hello he 3 É 2 b\n",
        0,
    );
    check(
        r#"awk 'BEGIN { s = "banana"; print gsub(/a/, "[&\\&]", s), s; print gensub(/(a)(n)/, "\\2\\1", 2, "banana"); t = "abc"; gsub(/x*/, "-", t); print t; print match("xaab", /a+/), RSTART, RLENGTH }'"#,
        "3 b[a&]n[a&]n[a&]\nbannaa\n-a-b-c-\n2 2 2\n",
        0,
    );
    check(
        r#"awk 'BEGIN { do { s = s i++ } while (i < 30); print s; for (;;) if (++n > 2) break; switch (n) { case 3: print "three"; default: print "on" } }'"#,
        "01234567891011121314151617181920212223242526272829\nthree\non\n",
        0,
    );
    check(
        r#"awk 'BEGIN { print strftime("%F %T", 86400, 1), mktime("2020 13 1 0 0 0"), and(6, 3), strtonum("0x10"); IGNORECASE = 1; print ("A" ~ /a/) }'"#,
        "1970-01-02 00:00:00 1609459200 2 16\n1\n",
        0,
    );
}

#[test]
fn reads_and_writes() {
    check(
        r#"awk 'BEGIN { "echo a b" | getline; print $2; print "z\ny" | "sort"; close("sort"); print system("exit 3"); print (getline x < "missing") }'"#,
        "b\ny\nz\n3\n-1\n",
        0,
    );
    check(
        r#"awk 'BEGIN { print 1 > "f"; print 2 > "f"; close("f"); while ((getline l < "f") > 0) s += l; print s }'"#,
        "3\n",
        0,
    );
    check(
        r#"echo h | awk '{ print "b\na" | "sort" } END { print "end" }'; echo h | awk '{ print "first"; print "b\na" | "sort" }'"#,
        "a\nb\nend\nfirst\na\nb\n",
        0,
    );
    check(
        r#"seq 2 > f; V=1 awk '{ print FILENAME, FNR, NR, x, ENVIRON["V"] }' x=1 f x=2 f; awk -i inplace '{ print $1 * 2 }' f; cat f; awk 1 missing"#,
        "f 1 1 1 1\nf 2 2 1 1\nf 1 3 2 1\nf 2 4 2 1\n2\n4\n",
        2,
    );
    check("awk 'BEGIN { print ( }'", "", 1);
}
