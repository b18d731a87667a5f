//! The expected output and status of each script are those of the GNU tools.

use crate::support::check;

#[test]
fn tail_takes_the_end_of_pipes_and_files() {
    check("seq 12 | tail", "3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n", 0);
    check(
        r"printf 'a\nb\nc' | tail -n 2; echo; printf 'a\nb\n' | tail -n 0; printf 'a\nb' | tail -n 0",
        "b\nc\n",
        0,
    );
    check(
        "seq 5 > f; tail -n +4 f; tail -c 3 f; tail -c +8 f; tail -2 f; tail -n 1 f f; tail -qn1 f f",
        "4\n5\n\n5\n\n5\n4\n5\n==> f <==\n5\n\n==> f <==\n5\n5\n5\n",
        0,
    );
    check(
        "seq 100000 > f; tail -n 30000 f | md5sum; cat f | tail -n 30000 | md5sum
        cat f | tail -c 200000 | md5sum",
        "14fc10d99577485455064d1d9ee3623c  -\n14fc10d99577485455064d1d9ee3623c  -\n\
         5b4d1eaebf39627f1e8897d3f8b7d79b  -\n",
        0,
    );
    check(
        r"seq 5 > f; { read -r x; tail -n 9; } < f; printf 'a\0b\0' | tail -zn1 | tr '\0' .",
        "2\n3\n4\n5\nb.",
        0,
    );
    check("echo a > f; (sleep 0.05; echo b >> f) & timeout 1 tail -s 0.01 -f f | head -n 2", "a\nb\n", 0);
    check("tail -n x; echo $?; tail missing", "1\n", 1);
}

#[test]
fn cat_head_and_wc() {
    check(
        r"printf 'a\n\n\nb\t\001\n' | cat -sAn; seq 11 | cat -n | tail -n 3",
        "     1\ta$\n     2\t$\n     3\tb^I^A$\n     9\t9\n    10\t10\n    11\t11\n",
        0,
    );
    check(
        "seq 5 > f; head -n -2 f; head -c 3 f f; { head -n 1 >/dev/null; cat; } < f",
        "1\n2\n3\n==> f <==\n1\n2\n==> f <==\n1\n22\n3\n4\n5\n",
        0,
    );
    check(
        r"printf 'a b\n\tcé\n' > f; wc f; wc -c f; wc -c < f; wc -L f; wc -lm f f
        printf 'f\0' | wc -l --files0-from=-",
        "2 3 9 f\n9 f\n9\n10 f\n 2  8 f\n 2  8 f\n 4 16 total\n2 f\n",
        0,
    );
    check("mkdir d; echo a > f; wc -l d f no", "      0 d\n      1 f\n      1 total\n", 1);
}

#[test]
fn sort_orders_by_keys() {
    check(
        r"printf 'b\nA\na\n\nB\nb' | sort; printf 'b\nA\na\nB\n' | sort -f
        printf 'b\nA\na\nB\n' | sort -fu",
        "\nA\nB\na\nb\nb\nA\na\nB\nb\nA\nb\n",
        0,
    );
    check(
        r"printf '%s\n' 10 -2 x 1.5 -0 007 .5 -10.25 1e3 ' 3' | sort -n | paste -sd' '",
        "-10.25 -2 -0 x .5 1e3 1.5  3 007 10\n",
        0,
    );
    check(
        r"printf '%s\n' 12345678901234567891 12345678901234567890 9 12345678901234567892 0.00000000000000000001 0 | sort -rn | paste -sd' '",
        "12345678901234567892 12345678901234567891 12345678901234567890 9 0.00000000000000000001 0\n\
         ",
        0,
    );
    check(
        r"printf '%s\n' 1G 2K 900 1.5M -1K 10K | sort -h | paste -sd' '
        printf '%s\n' 1e3 x -inf 20 nan -1.5 | sort -g | paste -sd' '",
        "-1K 900 2K 10K 1.5M 1G\nx nan -inf -1.5 20 1e3\n",
        0,
    );
    check(
        r"printf '%s\n' v1.10 v1.2 v1.2~rc1 a.tar.gz a1.tar.gz .x .1 v1.02 v1.2a | sort -V | paste -sd' '
        printf '%s\n' Mar jan x DEC | sort -M | paste -sd' '",
        ".x .1 a.tar.gz a1.tar.gz v1.2~rc1 v1.02 v1.2 v1.2a v1.10\nx jan Mar DEC\n",
        0,
    );
    check(
        r"printf '%s\n' b,2,x a,10,y c,2,a d,,z e | sort -t, -k2,2nr -k3 | paste -sd' '",
        "a,10,y c,2,a b,2,x e d,,z\n",
        0,
    );
    check(
        r"printf '%s\n' 'x  b' 'y a' 'z   c' 'w a' > f; sort -k2 f; sort -b -k2 f; sort -s -k2b,2 f
        sort -u -k2b f; sort -r -k2.2b,2 f",
        "z   c\nx  b\nw a\ny a\nw a\ny a\nx  b\nz   c\ny a\nw a\nx  b\nz   c\ny a\nx  b\n\
         z   c\nz   c\ny a\nx  b\nw a\n",
        0,
    );
    check(
        r"printf '%s\n' a-c ab a.a | sort -d | paste -sd' '
        printf '%s\n' xb1 ya2 za1 wb0 | sort -k1.2,1.2 -k1.3nr | paste -sd' '",
        "a.a ab a-c\nya2 za1 xb1 wb0\n",
        0,
    );
    check(
        "seq 3 > f; sort -r -o f f; cat f; sort -c f; echo $?; sort -Cr f; echo $?; printf 0 > g
        sort g f g",
        "3\n2\n1\n1\n0\n0\n0\n1\n2\n3\n",
        0,
    );
    check(
        "seq 40000 | rev > f; sort f | md5sum; sort -n f | md5sum; sort -s -k1.2,1.3 f | md5sum
        sort -Vr f | md5sum",
        "59100f64458b9dabd4f479882bffba7d  -\n5c550647f2b8644c407738f3e71587c0  -\n\
         71462a26fb36bb81fe93c0d6c1b09c4f  -\nb018a505f9999e89afe9e71e2fcaf13a  -\n",
        0,
    );
    check(
        "seq -f 'a long prefix that all lines share %g' 20000 | sort -r | md5sum
        yes a | head -n 20000 | sort -u",
        "7f05a02e961783cf8483d26daf651a1f  -\na\n",
        0,
    );
    check("sort -k0 </dev/null; echo $?; sort -nh </dev/null; echo $?; sort missing", "2\n2\n", 2);
}

#[test]
fn uniq_groups_neighbours() {
    check(
        r"printf '%s\n' a a b C c c > f; uniq f; uniq -c f; uniq -d f; uniq -u f; uniq -ic f
        uniq -cd f; uniq -D f",
        "a\nb\nC\nc\n      2 a\n      1 b\n      1 C\n      2 c\na\nc\nb\n\
         C\n      2 a\n      1 b\n      3 C\n      2 a\n      2 c\na\na\nc\nc\n",
        0,
    );
    check(
        r"printf '%s\n' a a b c c > f; uniq --group f; uniq --all-repeated=prepend f
        uniq --group=both f",
        "a\na\n\nb\n\nc\nc\n\na\na\n\nc\nc\n\na\na\n\nb\n\nc\nc\n\n",
        0,
    );
    check(
        r"printf '%s\n' '1 ax' '2 ay' '3 bz' > f; uniq -f1 -w2 f; uniq -s2 -w1 f out; cat out",
        "1 ax\n3 bz\n1 ax\n3 bz\n",
        0,
    );
}

#[test]
fn cut_selects_bytes_and_fields() {
    check(
        r"printf 'a:b:c:d\nplain\n::x' > f; cut -d: -f3,1 f; cut -d: -f2- -s f
        cut -d: --complement -f2 f; cut -d: -f-2,4- --output-delimiter=', ' f",
        "a:c\nplain\n:x\nb:c:d\n:x\na:c:d\nplain\n:x\na, b, d\nplain\n, \n",
        0,
    );
    check(
        "echo abcdef | cut -c2-3,5-; echo abcdef | cut -b1,3-4 --output-delimiter=_
        echo a:b | cut -d: -f5",
        "bcef\na_cd\n\n",
        0,
    );
    check("cut -f0; echo $?; cut -f3-1; echo $?; cut; echo $?; cut -dab -f1", "1\n1\n1\n", 1);
}

#[test]
fn tr_maps_deletes_and_squeezes() {
    check(
        r"echo 'Hello,  World' | tr a-z A-Z; echo 'Hello,  World' | tr -cs '[:alpha:]' '\n'
        echo aabbcc | tr -ds a b",
        "HELLO,  WORLD\nHello\nWorld\nbcc\n",
        0,
    );
    check(
        r"echo abcd | tr a-d xy; echo abcd | tr -t a-d xy; echo abcd | tr a-d '[x*]z'
        echo 'a-b\' | tr '\055\\' '_/'; echo Ab | tr '[:upper:]' '[:lower:]'",
        "xyyy\nxycd\nxxxz\na_b/\nab\n",
        0,
    );
    check(
        "echo 'a[1]-' | tr -d '[]-'; echo abc | tr abc '[x*2]y'; tr z-a x; echo $?; tr a",
        "a1\nxxy\n1\n",
        1,
    );
}

#[test]
fn seq_and_yes() {
    check(
        "seq 3; seq -s, 10 -3 1; seq -w 8 10; seq 5 1; seq -2 0; seq -w -1 1; seq -w 007 8",
        "1\n2\n3\n10,7,4,1\n08\n09\n10\n-2\n-1\n0\n-1\n00\n01\n007\n008\n",
        0,
    );
    check(
        "seq 0 0.1 0.3; seq 1 2.5; seq -f 'n%03g' 2; seq -w 0.5 4.75 10; seq 1e2 1e2
        seq 99999999999999999999 100000000000000000000",
        "0.0\n0.1\n0.2\n0.3\n1\n2\nn001\nn002\n00.50\n05.25\n10.00\n100\n\
         99999999999999999999\n100000000000000000000\n",
        0,
    );
    check("yes a b | head -n 2; seq 1 inf | head -n 1; seq 1 0 2; echo $?; seq x", "a b\na b\n1\n1\n", 1);
}

#[test]
fn tee_tac_and_rev() {
    check("echo a | tee f g; echo b | tee -a f no/x; echo $?; cat f g", "a\nb\n1\na\nb\na\n", 0);
    check(
        r"printf 'a\nb\nc' | tac; printf 'a,b,' | tac -s,; printf '%s' --a--b | tac -b -s--
        printf 'héllo\nab' | rev",
        "cb\na\nb,a,--b--aolléh\nba",
        0,
    );
}

#[test]
fn paste_comm_and_join() {
    check(
        r"seq 3 > a; seq 2 > b; paste a b; paste -sd',;' a a; seq 5 | paste -d, - -; paste -d '\0' a b",
        "1\t1\n2\t2\n3\t\n1,2;3\n1,2;3\n1,2\n3,4\n5,\n11\n22\n3\n",
        0,
    );
    check(
        r"printf 'a\nb\nd\n' > a; printf 'b\nc\n' > b; comm a b; comm -12 a b
        comm -3 --total --output-delimiter=: a b; tac a | comm - b",
        "a\n\t\tb\n\tc\nd\nb\na\n:c\nd\n2:1:1:total\n\tb\n\tc\nd\nb\na\n",
        1,
    );
    check(
        r"printf '1 a\n2  b x\n2 c\n4 d\n' > a; printf '2 p\n2 q\n3 r\n' > b; join a b; join -v1 a b
        join -a1 -a2 -e- -o auto a b; join -o 2.2,0 a b",
        "2 b x p\n2 b x q\n2 c p\n2 c q\n1 a\n4 d\n1 a -\n2 b p\n2 b q\n2 c p\n2 c q\n3 - r\n\
         4 d -\np 2\nq 2\np 2\nq 2\n",
        0,
    );
    check(
        r"printf 'n,id\nx,A\n' > a; printf 'id,v\na,1\n' > b; join -t, -i -1 2 --header a b",
        "id,n,v\nA,x,1\n",
        0,
    );
}

#[test]
fn tsort_orders_dependencies() {
    check(
        "echo 'c d a c a b e e b d' | tsort; echo a | tsort; echo $?; echo a b b a | tsort >/dev/null",
        "a\ne\nb\nc\nd\n1\n",
        1,
    );
}

#[test]
fn column_nl_and_wrapping() {
    check(
        r"printf 'a bb c\nccc é\n\nd e f\n' | column -t
        printf 'a,,c\n1,22,3\n' | column -t -s, -o '|' -N x,y,z -R y",
        "a    bb  c\nccc  é   \nd    e   f\nx| y|z\na|  |c\n1|22|3\n",
        0,
    );
    check(
        "seq 12 | column -c 40; seq 7 | column -x -c 30",
        "1\t4\t7\t10\n2\t5\t8\t11\n3\t6\t9\t12\n1\t2\t3\n4\t5\t6\n7\n",
        0,
    );
    check(
        r"printf 'a\n\nb\n' > f; nl f; nl -ba -nrz -w3 -s': ' -v9 f; nl -bpb -nln f
        printf 'a\n\\:\\:\nb\n' | nl",
        "     1\ta\n       \n     2\tb\n009: a\n010: \n011: b\n       a\n       \n\
         1     \tb\n     1\ta\n\n     1\tb\n",
        0,
    );
    check(
        r"echo 'the quick brown fox jumps' > f; fold -w10 f; fold -sw10 f
        printf 'a\tbcdef' | fold -w10",
        "the quick \nbrown fox \njumps\nthe quick \nbrown fox \njumps\na\tbc\ndef",
        0,
    );
    check(
        r"printf 'a\tb\n\t\tc\td\n' > f; expand f; expand -it2 f; expand -t 3,6 f; expand f | unexpand
        expand f | unexpand -a",
        "a       b\n                c       d\na\tb\n    c\td\na  b\n      c d\na       b\n\
         \t\tc       d\na\tb\n\t\tc\td\n",
        0,
    );
    check(
        r"printf 'One two three four five.  Six seven, eight nine ten eleven twelve\nthirteen (fourteen) fifteen e.g. sixteen.\n\n  in dent\n  ed\n' > f
        fmt -w 24 f; fmt f; fmt -su -w 40 f",
        "One two three four\nfive.  Six seven, eight\nnine ten eleven twelve\n\
         thirteen (fourteen)\nfifteen e.g. sixteen.\n\n  in dent ed\n\
         One two three four five.  Six seven, eight nine ten eleven twelve thirteen\n\
         (fourteen) fifteen e.g. sixteen.\n\n  in dent ed\n\
         One two three four five.  Six seven,\neight nine ten eleven twelve\n\
         thirteen (fourteen) fifteen\ne.g. sixteen.\n\n  in dent\n  ed\n",
        0,
    );
    check(
        r"printf 'a b c d e f\n  g h\ni j k l m n o p\n' | fmt -t -w 10",
        "a b c d e\n  f g h\ni j k l m\n  n o p\n",
        0,
    );
    check(
        r"printf '# a b\n# c d\ncode\n' | fmt -p '#'; printf '  a b c d e f\ng h i\n' | fmt -c -w 10",
        "# a b c d\ncode\n  a b c d\ne f g h i\n",
        0,
    );
}

#[test]
fn split_and_shuf() {
    check(
        "seq 5 > f; split -l2 f; head x*; split -b4 -d -a1 --additional-suffix=.t f p; wc -c p*
        split -C5 f c; wc -c c*",
        "==> xaa <==\n1\n2\n\n==> xab <==\n3\n4\n\n==> xac <==\n\
         5\n 4 p0.t\n 4 p1.t\n 2 p2.t\n10 total\n 4 caa\n 4 cab\n 2 cac\n10 total\n",
        0,
    );
    check(
        "seq 10 > f; split -n3 f; wc -c x*; split -n l/2/3 f; split -n r/1/4 f
        seq 92 | split -dl1 - n; ls n* | tail -n 3",
        " 7 xaa\n 7 xab\n 7 xac\n21 total\n5\n6\n7\n1\n5\n9\nn89\nn9000\nn9001\n",
        0,
    );
    check(
        "seq 9 | shuf | sort | paste -sd' '; shuf -i 3-6 | sort | paste -sd' '
        shuf -e a b -n1 | wc -l; shuf -rn3 -e x; shuf -i 1-1000000000000 -n 5 | sort -u | wc -l",
        "1 2 3 4 5 6 7 8 9\n3 4 5 6\n1\nx\nx\nx\n5\n",
        0,
    );
}

#[test]
fn numfmt_and_envsubst() {
    check(
        "numfmt --to=iec 0 1023 1024 1025 10239 1048575 123456789; numfmt --to=si 999 1500 999999
        numfmt --to=iec-i --suffix=B 4096",
        "0\n1023\n1.0K\n1.1K\n10K\n1.0M\n118M\n999\n1.5K\n1.0M\n4.0KiB\n",
        0,
    );
    check(
        "numfmt --from=auto 1K 1Ki 1.5M; numfmt --to=si --format=%8.2f 1234567
        numfmt --to=si --round=down --padding=-6 1999; numfmt x",
        "1000\n1024\n1500000\n   1.24M\n1.9K  \n",
        2,
    );
    check(
        r"printf 'n size\na    2048 z\n' | numfmt --header --field=2 --to=iec
        echo a,5000 | numfmt -d, --field 2 --to-unit=1000",
        "n size\na    2.0K z\na,5\n",
        0,
    );
    check(
        "export A=1 B=2; echo '$A ${B} $C ${A:-x} $1 $' | envsubst; echo '$A $B' | envsubst '$B'
        envsubst -v '$A ${B}'",
        "1 2  ${A:-x} $1 $\n$A 2\nA\nB\n",
        0,
    );
}

#[test]
fn tac_with_a_regex() {
    check(
        r"printf 'abc\n' | tac -r -s 'x\|[^x]'; printf a12b3c | tac -rs '[0-9]+'; printf '# a\n1\n# b\n2\n' | tac -brs '^# '; printf a+b.c | tac -rs '[+.]'",
        "\ncbacb32a1# b\n2\n# a\n1\ncb.a+",
        0,
    );
}

#[test]
fn head_leaves_out_an_end_that_spans_blocks() {
    check(
        r"seq 90000 >f; for n in 0 1 40000 89999 90000 90001; do head -n -$n f | cksum; cat f | head -c -$n | cksum; done; printf 'a\nb' | head -n -1; printf 'a\nb' | head -n -0",
        "1526627472 528894\n1526627472 528894\n2746044455 528888\n3579802369 528893\n2937936293 288894\n4239557934 488894\n4219530715 2\n4182330189 438895\n4294967295 0\n4220229963 438894\n4294967295 0\n4239539442 438893\na\na\nb",
        0,
    );
}

#[test]
fn seq_carries() {
    check(
        r"seq -s, 97 101; seq 0 0; seq 2 1; seq 18446744073709551614 18446744073709551616",
        "97,98,99,100,101\n0\n18446744073709551614\n18446744073709551615\n18446744073709551616\n",
        0,
    );
}

#[test]
fn column_hides_and_limits() {
    check(
        r"printf 'a b c d\nee f g\n' >f; column -t -H 2,4 f; column -t -l 2 f",
        "a   c\nee  g\na   b c d\nee  f g\n",
        0,
    );
}
