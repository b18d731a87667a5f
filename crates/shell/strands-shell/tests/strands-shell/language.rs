//! The language. Each expected result is what bash 5.2 gives.

use strands_shell::Shell;

#[track_caller]
fn check(script: &str, stdout: &str, status: i32) {
    crate::check_in(&mut Shell::in_memory(), script, stdout, status);
}

#[test]
fn a_reader_that_exits_stops_its_writer() {
    check("set -o pipefail; yes | head -n 1", "y\n", 141);
    check("while :; do echo y; done | head -n 2; echo ${PIPESTATUS[@]}", "y\ny\n141 0\n", 0);
    check("seq 100000 | { read a; read b; echo $a $b; }", "1 2\n", 0);
}

#[test]
fn arrays_keep_their_shape() {
    check(
        r#"a=(1 '2 3'); a[5]=x; a+=(y); declare -p a; echo "${!a[@]}" ${#a[@]} "${a[@]: -2}""#,
        "declare -a a=([0]=\"1\" [1]=\"2 3\" [5]=\"x\" [6]=\"y\")\n0 1 5 6 4 x y\n",
        0,
    );
    check(
        r#"declare -A h=([one]=1 [two]=2 ['a b']=3 [zeta]=4); for k in "${!h[@]}"; do echo "$k=${h[$k]}"; done; declare -p h"#,
        "two=2\none=1\na b=3\nzeta=4\ndeclare -A h=([two]=\"2\" [one]=\"1\" [\"a b\"]=\"3\" [zeta]=\"4\" )\n",
        0,
    );
    check(
        r#"declare -A h; k='a]$(echo x)"'; (( h[$k]++ )); h[$k]+=0; echo "${h[$k]}"; unset 'h[$k]'; echo ${#h[@]}"#,
        "10\n0\n",
        0,
    );
    check(
        r#"mapfile -t -s1 -n2 a <<< $'1\n2\n3\n4'; echo "${a[*]}"; IFS=, read -ra b <<< 'x,,y,'; declare -p b"#,
        "2 3\ndeclare -a b=([0]=\"x\" [1]=\"\" [2]=\"y\")\n",
        0,
    );
    check("f() { local -n r=$1; r+=(z); }; a=(y); f a; echo ${a[@]}", "y z\n", 0);
}

#[test]
fn variables_have_dynamic_scope() {
    check("g=1; f() { local l=2; local -p g l; }; f", "declare -- l=\"2\"\n", 1);
    check("x=g; f() { local x=l; g; echo $x; }; g() { x=m; declare -g x=G; }; f; echo $x", "m\nG\n", 0);
    check("f() { echo $x; x=2; }; x=0; x=1 f; echo $x", "1\n0\n", 0);
    check("f() { local -; set -f; echo $-; }; f | tr -dc f; echo $- | tr -dc f", "f", 0);
    check("declare -i n=2+3; n+=4; declare -u u=é; declare -l l=AB; echo $n $u $l", "9 É ab\n", 0);
    check(
        "export A=1; f() { echo f$A$B; }; export -f f; B=2; bash -c 'f; echo $0 $1' zero one",
        "f1\nzero one\n",
        0,
    );
}

#[test]
fn expansions_follow_bash() {
    check(
        r#"LC_ALL=C; s=é; printf '%s %X ' ${#s} "'${s:1:1}"; read -n1 c <<< $s; echo ${#c}"#,
        "2 A9 1\n",
        0,
    );
    check(
        r"p=/a/b.tar.gz; echo ${p##*/} ${p%%.*} ${p%.*} ${p#*.} ${p//[ab]/<&>} ${p:3:-3} ${p^^} ${p/#\//_}",
        "b.tar.gz /a/b /a/b.tar tar.gz /<a>/<b>.t<a>r.gz b.tar /A/B.TAR.GZ _a/b.tar.gz\n",
        0,
    );
    check(
        r#"x=héllo; echo ${#x} ${x:1:2} ${x@Q} ${x@U} "${x//?/.}"; printf '%q\n' "a b" $'\t'"#,
        "5 él 'héllo' HÉLLO .....\na\\ b\n$'\\t'\n",
        0,
    );
    check(
        r#"set -- 'a b' '' c; printf '<%s>' "$@" $@ "$*" "${@:2}" "x$@y"; IFS=:; v='a::b:'; printf '<%s>' $v"#,
        "<a b><><c><a><b><c><a b  c><><c><xa b><><cy><a><><b>",
        0,
    );
    check(
        "echo {a,b}{1..2} {01..10..3} {c..a} x{,y}; a=A; echo {$a,b}_c {${a},b}_c",
        "a1 a2 b1 b2 01 04 07 10 c b a x xy\nb_c A_c b_c\n",
        0,
    );
    check(
        "a=-3; b=2; echo $(( $a ** $b )) $(( 1 - $a )) $(( 10#0$b + a )); e='1+1'; echo $(( $e * 2 )) $(( e * 2 ))",
        "9 4 -1\n3 4\n",
        0,
    );
    check(
        "shopt -s globstar nullglob; mkdir -p a/b; touch a/b/x.c y.c .z.c; echo **/*.c none* a/** */",
        "a/b/x.c y.c a/ a/b a/b/x.c a/\n",
        0,
    );
    check(
        r"printf '%5.2f|%-5s|%05d|%x|%e|%g|%b|%(%Y)T\n' 3.14159 ab -42 255 1234.5 0.00001 'a\tb' 86400",
        " 3.14|ab   |-0042|ff|1.234500e+03|1e-05|a\tb|1970\n",
        0,
    );
    check(
        "[[ ab12 =~ ^(a|ab)([0-9]+)$ ]]; echo ${BASH_REMATCH[@]}; [[ a.c == @(*.c|*.h) ]]; echo $?",
        "ab12 ab 12\n0\n",
        0,
    );
}

#[test]
fn failures_stop_a_strict_script() {
    check(
        "set -e; false || true; ! true; f() { false; echo in; }; f && echo and; f; echo not",
        "in\nand\n",
        1,
    );
    check("set -euo pipefail; trap 'echo exit $?' EXIT; false | true; echo not", "exit 1\n", 1);
    check(
        "set -E; trap 'echo err $? $BASH_COMMAND' ERR; f() { ( exit 3 ); }; f; echo end",
        "err 3 ( exit 3 )\nerr 3 ( exit 3 )\nend\n",
        0,
    );
    check(
        "set -e; x=$(false; echo on); echo $x; shopt -s inherit_errexit; x=$(false; echo on); echo not",
        "on\n",
        1,
    );
}

#[test]
fn redirections_and_substitutions_connect_commands() {
    check(
        "{ echo o; echo e >&2; } > f 2>&1; cat f; exec 3<f; read a <&3; read b <&3; echo $b$a $(<f)",
        "o\ne\neo o e\n",
        0,
    );
    check("exec {fd}>f; echo one >&$fd; rm f; echo two >&$fd; echo $?; exec {fd}>&-", "0\n", 0);
    check(
        "paste <(echo a) <(echo b); while read l; do n=$l; done < <(seq 3); echo $n; echo x | tee >(cat) >/dev/null | cat",
        "a\tb\n3\nx\n",
        0,
    );
    check("seq 3 > f; { rm f; tac > f; } < f; cat f; set -C; echo x > f || echo kept", "3\n2\n1\nkept\n", 0);
    check(
        r"printf '#!/usr/bin/env bash\necho $0 $# $BASH_SOURCE\n' > s; ./s; echo $?; chmod +x s; ./s a b",
        "126\n./s 2 ./s\n",
        0,
    );
}

#[test]
fn jobs_run_beside_the_script() {
    check(
        "bash -c 'trap \"echo bye\" EXIT; : > up; sleep 5' & until [ -e up ]; do sleep .01; done; kill $!; wait $!",
        "bye\n",
        143,
    );
    check("(exit 3) & wait $!; echo $?; sleep 5 & kill $!; wait $!; echo $?", "3\n143\n", 0);
    check("trap 'echo got' USR1; kill -USR1 $$; echo after", "got\nafter\n", 0);
    check(
        r#"coproc { read l; echo "<$l>"; read l; }; echo hi >&${COPROC[1]}; read r <&${COPROC[0]}; echo $r"#,
        "<hi>\n",
        0,
    );
    check("for i in {1..300}; do : & done; wait; echo done", "done\n", 0);
}

#[test]
fn builtins_read_their_options() {
    check(
        "while getopts :ab:c o -ab x -z -b; do echo $o ${OPTARG-} $OPTIND; done",
        "a 1\nb x 3\n? z 4\n: b 5\n",
        0,
    );
    check("select x in a b; do echo $x $REPLY; break; done <<< 2", "b 2\n", 0);
    check(
        "mkdir -p d/e; ln -s d/e l; cd l; echo ${PWD##*/}; cd -P .; echo ${PWD##*/}; pushd .. >/dev/null; popd >/dev/null; echo ${PWD##*/}",
        "l\ne\ne\n",
        0,
    );
    check(
        "f() { :; }; type -t f if cd cat; command -v f; umask 027; umask -S; : > n; stat -c %a n",
        "function\nkeyword\nbuiltin\nfile\nf\nu=rwx,g=rx,o=\n640\n",
        0,
    );
}

#[test]
fn bash_reads_the_file_that_bash_env_names() {
    check("echo x=1 > e; export BASH_ENV=e; bash -c 'echo $x'; sh -c 'echo $x'", "1\n\n", 0);
    check("BASH_ENV=/none bash -c 'echo ran'", "ran\n", 0);
}

#[test]
fn funcnest_bounds_recursion() {
    check("FUNCNEST=2; f() { echo $1; f $(($1 + 1)); }; (f 1); echo $?", "1\n2\n1\n", 0);
}

#[test]
fn a_renamed_working_directory_is_followed() {
    let shell = &mut Shell::in_memory();
    crate::check_in(shell, "mkdir -p a/b ab; cd a/b; echo x >f", "", 0);
    let before = shell.snapshot();
    crate::check_in(
        shell,
        "(cd; mv a c; mv ab d); cat f; pwd -P; cd ..; pwd",
        "x\n/home/lash/c/b\n/home/lash/c\n",
        0,
    );
    shell.restore(&before);
    crate::check_in(
        shell,
        "cat f; pwd; mv ../b ../e; ls; pwd -P",
        "x\n/home/lash/a/b\nf\n/home/lash/a/e\n",
        0,
    );
}

#[test]
fn reading_a_descriptor_by_name_reopens_its_file() {
    let script = "seq 2 >f; { read a; cat /dev/stdin; cat; } <f; seq 2 | { read a; cat /dev/stdin; }
        exec 3>g; rm g; echo gone >&3; cat /dev/fd/3";
    check(script, "1\n2\n2\n2\ngone\n", 0);
}

#[test]
fn a_printed_function_has_its_later_here_documents() {
    let script = "cat <<A; f() { cat <<B; cat <<-'C'; }; cat <<D\na\nA\n$1\nB\n\t$1\n\tC\nd\nD
        text=$(declare -f f); unset -f f; eval \"$text\"; f b";
    check(script, "a\nd\nb\n$1\n", 0);
}
