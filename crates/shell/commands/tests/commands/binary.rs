//! The expected output and status of each script are those of the GNU tools.

use crate::support::check;

#[test]
fn od_and_hexdump() {
    check(
        r"printf 'hi\n\0\377 é' > f; od f; od -c f; od -An -tx1 f; od -Ax -tx1z -j1 -N4 f
        od -tx2 -c f; od -a -td1 -tu4 -Ad f",
        "0000000 064550 000012 020377 124703\n0000010\n\
         0000000   h   i  \\n  \\0 377     303 251\n0000010\n 68 69 0a 00 ff 20 c3 a9\n\
         000001 69 0a 00 ff                                      >i...<\n000005\n\
         0000000    6968    000a    20ff    a9c3\n          h   i  \\n  \\0 377     303 251\n\
         0000010\n\
         0000000    h    i   nl  nul  del   sp    C    )\n         104  105   10    0   -1   32  -61  -87\n                     682344          2848137471\n\
         0000008\n",
        0,
    );
    check(
        r"head -c 70 /dev/zero | od -x; head -c 6 /dev/zero | od -v -w2 -b; od </dev/null
        printf '\0\0\300\077' | od -f; printf ab | od --endian=big -x",
        "0000000 0000 0000 0000 0000 0000 0000 0000 0000\n*\n0000100 0000 0000 0000\n\
         0000106\n0000000 000 000\n0000002 000 000\n0000004 000 000\n0000006\n0000000\n\
         0000000             1.5\n0000004\n0000000 6162\n0000002\n",
        0,
    );
    check(
        r"printf 'hello, world\n\0\1\2\3\4' > f; hexdump -C f; hexdump f; hexdump -c -n 3 -s 11 f
        hexdump -d f; head -c 64 /dev/zero | hexdump -C",
        "00000000  68 65 6c 6c 6f 2c 20 77  6f 72 6c 64 0a 00 01 02  |hello, world....|\n\
         00000010  03 04                                             |..|\n00000012\n\
         0000000 6568 6c6c 2c6f 7720 726f 646c 000a 0201\n\
         0000010 0403                                   \n0000012\n\
         000000b   d  \\n  \\0                                                    \n000000e\n\
         0000000   25960   27756   11375   30496   29295   25708   00010   00513\n\
         0000010   01027                                                        \n0000012\n\
         00000000  00 00 00 00 00 00 00 00  00 00 00 00 00 00 00 00  |................|\n*\n\
         00000040\n",
        0,
    );
}

#[test]
fn xxd_dumps_and_reverts() {
    check(
        r"printf 'hello, world\n\0\1\2\3\377' > f.b; xxd f.b; xxd -g1 -c8 -u -s2 -l9 f.b; xxd -p f.b
        xxd -i f.b; xxd -b -l2 f.b; xxd -s -2 f.b",
        "00000000: 6865 6c6c 6f2c 2077 6f72 6c64 0a00 0102  hello, world....\n\
         00000010: 03ff                                     ..\n\
         00000002: 6C 6C 6F 2C 20 77 6F 72  llo, wor\n0000000a: 6C                       l\n\
         68656c6c6f2c20776f726c640a00010203ff\n\
         unsigned char f_b[] = {\n  0x68, 0x65, 0x6c, 0x6c, 0x6f, 0x2c, 0x20, 0x77, 0x6f, 0x72, 0x6c, 0x64,\n  0x0a, 0x00, 0x01, 0x02, 0x03, 0xff\n\
         };\nunsigned int f_b_len = 18;\n\
         00000000: 01101000 01100101                                      he\n\
         00000010: 03ff                                     ..\n",
        0,
    );
    check(
        "seq 30 > f; xxd f | xxd -r | md5sum; xxd -ps f | xxd -r -p | md5sum; md5sum < f",
        "da89770dab7dcab843f2ce109bb879ca  -\nda89770dab7dcab843f2ce109bb879ca  -\n\
         da89770dab7dcab843f2ce109bb879ca  -\n",
        0,
    );
}

#[test]
fn strings_base64_and_dd() {
    check(
        r"printf 'ab\0hello\1wor ld\nxyz' > f; strings f; strings -n2 -td f",
        "hello\nwor ld\n      0 ab\n      3 hello\n      9 wor ld\n     16 xyz\n",
        0,
    );
    check(
        "echo hello | base64; seq 30 | base64; echo hello | base64 -w0; echo; echo abc | base64 -w4
        base64 </dev/null",
        "aGVsbG8K\n\
         MQoyCjMKNAo1CjYKNwo4CjkKMTAKMTEKMTIKMTMKMTQKMTUKMTYKMTcKMTgKMTkKMjAKMjEKMjIK\n\
         MjMKMjQKMjUKMjYKMjcKMjgKMjkKMzAK\naGVsbG8K\nYWJj\nCg==\n",
        0,
    );
    check(
        r"seq 50000 | base64 | base64 -d | md5sum; printf 'YQ==\nYg==\n' | base64 -d
        echo 'Y!Q==' | base64 -di; echo YWJjZA | base64 -d; echo $?; echo 'YWJj!' | base64 -d",
        "c1d4ba52c72ac7bcc71ff2d6c083e684  -\nabaabcd1\nabc",
        1,
    );
    check(
        "dd if=/dev/zero of=f bs=1K count=3; wc -c f; echo abcdef > f; dd if=f bs=2 skip=1 count=1
        printf X | dd of=f bs=1 seek=2 conv=notrunc; cat f",
        "3072 f\ncdabXdef\n",
        0,
    );
}

#[test]
fn checksums() {
    check("seq 1000 > f; cksum f; cksum </dev/null", "1830648734 3893 f\n4294967295 0\n", 0);
    check(
        "echo a > f; md5sum f; sha1sum - < f; sha256sum --tag f; sha512sum -b f",
        "60b725f10c9c85c70d97880dfe8191b3  f\n3f786850e387550fdab836ed7e6dc881de23001b  -\n\
         SHA256 (f) = 87428fc522803d31065e7bce3cf03fe475096631e5e07bbd7a0fde60c4cf25c7\n\
         162b0b32f02482d5aca0a7c93dd03ceac3acd7e410a5f18f3fb990fc958ae0df6f32233b91831eaf99ca581a8c4ddf9c8ba315ac482db6d4ea01cc7884a635be *f\n\
         ",
        0,
    );
    check(
        r"echo a > f; echo b > 'g\h'; sha256sum f g* | tee s; sha256sum -c s >/dev/null; echo $?
        echo c > f; sha256sum -c --quiet s; echo $?; rm f; sha256sum --status -c --ignore-missing s",
        "87428fc522803d31065e7bce3cf03fe475096631e5e07bbd7a0fde60c4cf25c7  f\n\
         \\0263829989b6fd954f72baaf2fc64bc2e2f01d692d4de72986ea808f6e99813f  g\\\\h\n0\n\
         f: FAILED\n1\n",
        0,
    );
    check("echo a > f; md5sum --tag f | md5sum -c; echo junk | md5sum -c", "f: OK\n", 1);
}

#[test]
fn dd_counts_bytes() {
    check(r"echo abcdef | dd iflag=skip_bytes,count_bytes skip=2 count=3 status=none", "cde", 0);
}
