//! The expected output and status of each script are those of the GNU tools.

use crate::support::check;

#[test]
fn tar_round_trips() {
    check(
        "mkdir -p s/d o; echo 1 > s/d/f; ln -s d/f s/l; ln s/d/f s/z; chmod 750 s/d/f
        touch -d @1000 s/d/f; tar czf a.tgz --sort=name s; tar tf a.tgz; tar xf a.tgz -C o
        stat -c '%a %h %Y' o/s/z; readlink o/s/l",
        "s/\ns/d/\ns/d/f\ns/l\ns/z\n750 2 1000\nd/f\n",
        0,
    );
    check(
        "mkdir -p s/d o; echo 1 > s/d/f; echo 2 > s/x.o; tar -cvf a.tar --exclude='*.o' -C s .
        tar -xvf a.tar --strip-components=2 -C o; ls o; wc -c a.tar; tar -rf a.tar s/x.o
        tar -xOf a.tar --wildcards '*.o'; tar tf a.tar no",
        "./\n./d/\n./d/f\n./d/f\nf\n10240 a.tar\n2\n",
        2,
    );
    check(
        "echo 1 > f; ln -s f l; tar cf - --owner=0 --group=0 --mtime=@0 f l | tar tv",
        "-rw-r--r-- root/root         2 1970-01-01 00:00 f\n\
         lrwxrwxrwx root/root         0 1970-01-01 00:00 l -> f\n",
        0,
    );
    check(
        "n=$(seq -s '' 70); echo 1 > $n; tar c $n | tar t | wc -c; tar cf a no; echo $?
        echo junk > j; tar tf j; echo $?; tar cf a $n; tar xkf a",
        "132\n2\n2\n",
        2,
    );
}

#[test]
fn gzip_round_trips() {
    check(
        "seq 1000 > f; chmod 640 f; gzip f; ls; zcat f.gz | md5sum; gzip -t f.gz; gunzip -k f
        stat -c %a f; gzip f; echo $?; gzip -9f f; cat f.gz f.gz | gzip -d | wc -l",
        "f.gz\n53d025127ae99ab79e8502aae2d9bea6  -\n640\n2\n2000\n",
        0,
    );
    check(
        "echo a > f.gz; gunzip f.gz; echo $?; zcat -f f.gz; seq 1000 | gzip | head -c 99 > f.gz
        gunzip f.gz; echo $?; ls -A; touch p; gunzip p",
        "1\na\n1\nf.gz\n",
        2,
    );
}

#[test]
fn zip_round_trips() {
    check(
        "mkdir -p s/d; seq 100 > s/d/f; chmod 755 s/d/f; echo 1 > s/x.o; zip -qr a s -x '*.o'
        zip a.zip s/x.o; unzip -Z1 a.zip | sort; unzip -q a.zip -d o; stat -c %a o/s/d/f
        unzip -p a 's/*.o'; unzip -tq a.zip; zip -d a.zip s/x.o; unzip -qo a.zip no",
        "  adding: s/x.o (stored 0%)\ns/\ns/d/\ns/d/f\ns/x.o\n755\n1\n\
         No errors detected in compressed data of a.zip.\ndeleting: s/x.o\n",
        11,
    );
    check(
        "seq 100 > f; touch -d '2024-03-01 09:00' f; zip -q a f; unzip -l a.zip; unzip -o a.zip
        unzip -n a.zip; zip -q b no >/dev/null; echo $?; unzip -q f",
        "Archive:  a.zip\n  Length      Date    Time    Name\n\
         ---------  ---------- -----   ----\n      292  2024-03-01 09:00   f\n\
         ---------                     -------\n      292                     1 file\n\
         Archive:  a.zip\n  inflating: f                       \nArchive:  a.zip\n12\n",
        9,
    );
}

#[test]
fn zgrep_searches_packed_and_plain_files() {
    check(
        "seq 12 | gzip > a.gz; echo 1 > b; zgrep -c 1 a.gz b; zgrep -n -m 1 -e 2 a.gz; zgrep x b",
        "a.gz:4\nb:1\n2:2\n",
        1,
    );
}

#[test]
fn gunzip_keeps_what_comes_before_trailing_garbage() {
    check(
        "{ echo a | gzip; echo junk; } > f.gz; zcat f.gz; echo $?; gunzip f.gz; echo $?; ls -A; cat f",
        "a\n2\n2\nf\na\n",
        0,
    );
}
