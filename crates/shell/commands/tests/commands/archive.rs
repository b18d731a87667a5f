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

#[test]
fn tar_transforms_names() {
    check(
        r"mkdir -p s/d; echo 1 >s/d/f; ln s/d/f s/h; ln -s s/d s/l; tar cvf a.tar --sort=name --transform 's,^s,top,;s/D$/e/i' s
        tar tvf a.tar | cut -d: -f2 | cut -c4-; tar xvf a.tar --xform 's/(t)op/\1\U\1/xS' --show-transformed-names; readlink tT/l; cat tT/h",
        "s/\ns/d/\ns/d/f\ns/h\ns/l\ntop/\ntop/e/\ntop/d/f\ntop/h link to top/d/f\ntop/l -> top/e\ntT/\ntT/e/\ntT/d/f\ntT/h\ntT/l\ntop/e\n1\n",
        0,
    );
    check(
        r"echo 1 >aaa; tar cf a.tar --transform 's/a/b/2' --transform 'flags=r;s,^,p/,' aaa; tar tf a.tar; tar cf a.tar --transform s/a aaa",
        "p/aba\n",
        2,
    );
}

#[test]
fn tar_s_rarer_options() {
    check(
        r"mkdir d; echo 1 >d/f; tar cf a.tar --remove-files --mode=go-r --format=gnu --no-xattrs --warning=no-file-changed d; ls
        tar xf a.tar --one-top-level; tar xf a.tar --one-top-level=d; stat -c '%a %n' a/d/f d/f; tar cf b.tar --ignore-failed-read no d",
        "a.tar\n600 a/d/f\n600 d/f\n",
        0,
    );
}

#[test]
fn zip_moves_and_updates() {
    check(
        r"mkdir d; echo 1 >d/f; echo 2 >g; touch -d @1000000000 g; zip -qrm a d; zip -q a g; ls; echo 3 >g; touch -d @1000000000 g
        zip -qu a g; unzip -c a g; touch g; zip -qu a g; unzip -qc a g",
        "a.zip\ng\nArchive:  a.zip\n extracting: g                       \n2\n\n3\n",
        0,
    );
}

#[test]
fn a_transformed_name_stays_inside_the_target() {
    check(
        "mkdir o; echo 1 >f; tar cf a.tar f; tar xf a.tar -C o --transform 's,^,../x,'; echo $? * o/*",
        "2 a.tar f o o/*\n",
        0,
    );
}

#[test]
fn zip64() {
    // Made by `zip -X -fz`.
    let archive = "UEsDBC0AAAAAAG1vJF56em/t//////////8BABQAZgEAEAADAAAAAAAAAAMAAAAAAAAAaGkKUEsBAh4DLQAAAAAAbW8kXnp6b+0DAAAA\
        /////wEADAAAAAAAAQAAAKSBAAAAAGYBAAgAAwAAAAAAAABQSwYGLAAAAAAAAAAeAy0AAAAAAAAAAAABAAAAAAAAAAEAAAAAAAAAOwAAAAAAAAA2\
        AAAAAAAAAFBLBgcAAAAAcQAAAAAAAAABAAAAUEsFBgAAAAABAAEAOwAAAP////8AAA==";
    check(
        &format!("base64 -d <<<{archive} >a.zip; unzip -p a f; echo 2 >g; zip -q a g; unzip -p a"),
        "hi\nhi\n2\n",
        0,
    );
    check(
        "mkdir d; cd d; touch {1..256}; cd; for n in {1..256}; do ln -s d l$n; done; zip -qr a l*; unzip -Z1 a | wc -l",
        "65792\n",
        0,
    );
}
