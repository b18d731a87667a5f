//! The expected output and status of each script are those of the GNU tools.

use crate::support::check;

#[test]
fn cp_copies_files_and_trees() {
    check(
        "mkdir -p a/b d; echo 1 > a/b/f; ln -s b/f a/l; cp -rv a c | sort; cp -r a/. d; cp -rL a e
        cp a/l g; cp -r a/ c; ls -RF; readlink c/l d/l",
        "'a' -> 'c'\n'a/b' -> 'c/b'\n'a/b/f' -> 'c/b/f'\n'a/l' -> 'c/l'\n.:\na/\nc/\nd/\ne/\n\
         g\n\n./a:\nb/\nl@\n\n./a/b:\nf\n\n./c:\na/\nb/\nl@\n\n./c/a:\nb/\nl@\n\n./c/a/b:\n\
         f\n\n./c/b:\nf\n\n./d:\nb/\nl@\n\n./d/b:\nf\n\n./e:\nb/\nl\n\n./e/b:\nf\nb/f\nb/f\n",
        0,
    );
    check(
        "echo 1 > a; echo 2 > b; cp -n a b; cat b; cp -b a b; cat b b~; cp --backup=numbered a b
        echo n | cp -i b~ a; cat a; ls",
        "2\n1\n2\n1\na\nb\nb.~1~\nb~\n",
        0,
    );
    check(
        "echo 1 > a; chmod 775 a; touch -d 2020-01-01 a; cp a b; cp -p a c; stat -c %a b c
        stat -c %Y c; echo 2 > b; cp -u a b; cat b",
        "755\n775\n1577836800\n2\n",
        0,
    );
    check(
        "mkdir -p s/t d; echo 1 > s/t/f; ln s/t/f s/h; cp --parents s/t/f d; cp -a s u
        stat -c %h u/h; cp -l s/h k; cp -t d k; ls -R d",
        "2\nd:\nk\ns\n\nd/s:\nt\n\nd/s/t:\nf\n",
        0,
    );
    check(
        "echo 1 > a; mkdir d; cp a a; echo $?; cp d e; echo $?; cp a a x; echo $?; cp no x; echo $?
        cp -r d d; echo $?; cp a no/; echo $?; cp /dev/null a; wc -c a",
        "1\n1\n1\n1\n1\n1\n0 a\n",
        0,
    );
    check(
        "echo 1 > a; echo 2 > b; chmod 444 b; cp a b; echo $?; cp -f a b; cat b; mkdir r; touch r/f
        chmod 555 r; cp -r r q; stat -c %a q; ls q; chmod 755 r q",
        "1\n1\n555\nf\n",
        0,
    );
}

#[test]
fn mv_ln_and_install() {
    check(
        "echo 1 > a; echo 2 > b; mkdir d; mv -n a b; mv -v a b; mv b d; mv d e; cat e/b; mv e e/x
        echo $?; mv no x; echo $?; mkdir f; mv -T e f; ls f",
        "renamed 'a' -> 'b'\n1\n1\n1\nb\n",
        0,
    );
    check(
        "mkdir -p d e/f; echo 1 > a; ln -sv d l; ln -sfn e l; readlink l; ln -s ../a l; readlink e/a
        ln -sr a e/f/r; readlink e/f/r; ln a h; ln a h; echo $?; ln -sf a a; echo $?; cat a
        ln -f a h; ls -A",
        "'l' -> 'd'\ne\n../a\n../../a\n1\n1\n1\na\nd\ne\nh\nl\n",
        0,
    );
    check(
        "echo 1 > a; install a b; install -Dm 600 a x/y/c; install -d -m 700 p/q; install -t p a
        stat -c '%a %n' b x/y/c p/q p/a",
        "755 b\n600 x/y/c\n700 p/q\n755 p/a\n",
        0,
    );
}

#[test]
fn rm_and_rmdir() {
    check(
        "mkdir -p a/b k; touch a/b/f k/f; ln -s ../k a/l; rm a; echo $?; rm -d a; echo $?; rm -rv a/b
        rm -r a; rm no; echo $?; rm -f no; rm -f; rm -r .; echo $?; ls k",
        "1\n1\nremoved 'a/b/f'\nremoved directory 'a/b'\n1\n1\nf\n",
        0,
    );
    check(
        "mkdir -p a/b/c a/x; rmdir a; echo $?; rmdir -p --ignore-fail-on-non-empty a/b/c; ls a
        touch f; echo n | rm -i f; unlink f; ls",
        "1\nx\na\n",
        0,
    );
}

#[test]
fn mkdir_touch_mktemp_truncate_and_chmod() {
    check(
        "mkdir -pv a/b; mkdir a; echo $?; mkdir -p a; mkdir -m 700 c; stat -c %a c; touch f
        mkdir -p f/x; echo $?; mkdir -p f",
        "mkdir: created directory 'a'\nmkdir: created directory 'a/b'\n1\n700\n1\n",
        1,
    );
    check(
        "touch -t 202001021530.45 a; touch -r a b; touch -r a -d '+1 day' c; touch -a -d @5 a
        touch -c no; stat -c '%X %Y' a b c; ls; touch no/x",
        "5 1577979045\n1577979045 1577979045\n1578065445 1578065445\na\nb\nc\n",
        1,
    );
    check(
        r#"stat -c %a "$(mktemp -p .)" "$(mktemp -d xXXX)"; mktemp --suffix=.c aXXXX | wc -c
        mktemp -u bXXX.t | wc -c; ls | wc -l; mktemp XX"#,
        "600\n700\n8\n7\n3\n",
        1,
    );
    check(
        "truncate -s 1K f; truncate -s -24 f; truncate -s %300 -r f g; truncate -s '<5' f
        stat -c %s f g",
        "5\n1200\n",
        0,
    );
    check(
        "mkdir d; touch d/f; chmod -v u+x,go-r d/f; chmod -w d/f; stat -c %a d/f
        chmod -Rc a=rX,u+w d; chmod --reference=d d/f; stat -c %A d/f; chmod zz d; echo $?; chmod 644",
        "mode of 'd/f' changed from 0644 (rw-r--r--) to 0700 (rwx------)\n500\n\
         mode of 'd/f' changed from 0500 (r-x------) to 0755 (rwxr-xr-x)\n-rwxr-xr-x\n1\n",
        1,
    );
}

#[test]
fn paths() {
    check(
        "basename /a/b.c .c; basename -s .c a.c b/; basename /; basename .c .c
        dirname a /a a/b/ // ''",
        "b\na\nb\n/\n.c\n.\n/\na\n/\n.\n",
        0,
    );
    check(
        r#"mkdir -p a/b; ln -s a/b l; ln -s no dangling; readlink l; readlink a; echo $?
        basename "$(readlink -f dangling)"; readlink -e dangling; echo $?; readlink -f no/x; echo $?"#,
        "a/b\n1\nno\n1\n1\n",
        0,
    );
    check(
        "mkdir -p a/b; ln -s a/b l; realpath --relative-to=. l l/.. l/new
        realpath -m --relative-to=a/b x/../y/z; realpath -s --relative-to=. l
        realpath --relative-base=a l /; realpath no/x",
        "a/b\na\na/b/new\n../../y/z\nl\nb\n/\n",
        1,
    );
}

#[test]
fn ls_stat_du_and_file() {
    check("mkdir -p a/b; ln -s .. a/b/up; ls -RL a", "a:\nb\n\na/b:\nup\n", 2);
    check(
        "mkdir d; touch .h b.z a10.y a9.x; echo 1 > c; chmod +x c; ln -s d l; ls; ls -AF; ls -vr
        ls -X; ls -p --group-directories-first -I 'l*'; ls -m; ls -Q c; ls -R; ls -d d l; ls no",
        "a10.y\na9.x\nb.z\nc\nd\nl\n.h\na10.y\na9.x\nb.z\nc*\nd/\nl@\nl\nd\nc\nb.z\na10.y\n\
         a9.x\nc\nd\nl\na9.x\na10.y\nb.z\nd/\na10.y\na9.x\nb.z\nc\n\
         a10.y, a9.x, b.z, c, d, l\n\"c\"\n.:\na10.y\na9.x\nb.z\nc\nd\nl\n\n./d:\nd\nl\n",
        2,
    );
    check(
        "touch -d 2020-01-01 a; echo 12 > b; touch -d 2021-01-01 b; ls -t; ls -Sr; ls -go a b
        ls -go --time-style=long-iso b; ls -go --full-time b; ls -goh --time-style=+%Y b",
        "b\na\na\nb\n-rw-r--r-- 1 0 Jan  1  2020 a\n-rw-r--r-- 1 3 Jan  1  2021 b\n\
         -rw-r--r-- 1 3 2021-01-01 00:00 b\n\
         -rw-r--r-- 1 3 2021-01-01 00:00:00.000000000 +0000 b\n-rw-r--r-- 1 3 2021 b\n",
        0,
    );
    check(
        "touch $(seq -f 'file%g' 95 112); ls -C -w 50; ls -x -w 40",
        "file100  file104  file108  file112  file98\n\
         file101  file105  file109  file95   file99\nfile102  file106  file110  file96\n\
         file103  file107  file111  file97\nfile100  file101  file102  file103\n\
         file104  file105  file106  file107\nfile108  file109  file110  file111\n\
         file112  file95   file96   file97\nfile98\t file99\n",
        0,
    );
    check(
        r"echo hi > f; ln -s f l; touch -d @86400 f; stat -c '%n %s %a %A %F %h %Y %y %5s|%-3s|%%' f
        stat -c '%N %F' l; stat -L --printf '%s\t%f\n' l; stat no",
        "f 3 644 -rw-r--r-- regular file 1 86400 1970-01-02 00:00:00.000000000 +0000     3|3  |%\n\
         'l' -> 'f' symbolic link\n3\t81a4\n",
        1,
    );
    check(
        "mkdir -p a/b; seq 2000 > a/b/f; echo 1 > a/g.x; du -b a/g.x; du -ch a/b/f a/g.x
        du --inodes a; du --inodes -s --exclude='*.x' a; du -k --apparent-size a/b/f",
        "2\ta/g.x\n12K\ta/b/f\n4.0K\ta/g.x\n16K\ttotal\n2\ta/b\n4\ta\n3\ta\n9\ta/b/f\n",
        0,
    );
    check(
        r#"echo a > t; printf 'é\r\n' > u; : > e; mkdir d; ln -s t l; echo '{"a": 1}' > j
        printf '#!/bin/sh\n:\n' > s; printf '\1\2\3\0' > b; file t u e d l j s b no; file -bi t j
        file --mime-type s"#,
        "t:  ASCII text\nu:  Unicode text, UTF-8 text, with CRLF line terminators\n\
         e:  empty\nd:  directory\nl:  symbolic link to t\nj:  JSON text data\n\
         s:  POSIX shell script, ASCII text executable\nb:  data\n\
         no: cannot open `no' (No such file or directory)\ntext/plain; charset=us-ascii\n\
         application/json; charset=us-ascii\ns: text/x-shellscript\n",
        0,
    );
}

#[test]
fn touch_can_change_a_link() {
    check(
        r"touch -d @5 f; ln -s f l; touch -h -d @7 l; touch -h -r l --time=mtime f; stat -c %X,%Y f; stat -c %Y l; touch -h no; ls",
        "5,7\n7\nf\nl\n",
        0,
    );
}

#[test]
fn ls_escapes_names() {
    check(
        r"touch 'a b' $'c\nd' $'e\1' é; ls -b; ls -q e*; ls -q --zero | tr '\0' ,; touch -a -d @1 é; ls -tr --time=atime | head -n 1",
        "a\\ b\nc\\nd\ne\\001\né\ne?\na b,c\nd,e\x01,é,é\n",
        0,
    );
}

#[test]
fn du_reads_lists() {
    check(
        r"echo 1 >a; echo 22 >b; echo a >x; printf 'a\0b\0' | du -bx --files0-from=- -X x; cp --reflink=auto --sparse=always b c; cat c",
        "3\tb\n22\n",
        0,
    );
}
