//! `jq`. Expected values are those of jq 1.6.

use crate::support::check;

#[test]
fn follows_paths() {
    check(
        r#"jq -nc '{} | .a.b[2] = 1 | ., del(.a.b[0, 1]), [paths], (.a.b[1:] = [9]), (.. |= .), getpath(["x", "y"])'"#,
        "{\"a\":{\"b\":[null,null,1]}}\n{\"a\":{\"b\":[1]}}\n[[\"a\"],[\"a\",\"b\"],[\"a\",\"b\",0],[\"a\",\"b\",1],[\"a\",\"b\",2]]\n{\"a\":{\"b\":[null,9]}}\n{\"a\":{\"b\":[null,null,1]}}\nnull\n",
        0,
    );
    check(
        "jq -nc '[1, 2, 3] | (.[] += 1), .[-1], .[1:], map(select(. > 1)), (.[0] //= 5), to_entries[0], (try .a catch .), [.[]?.a?]'",
        "[2,3,4]\n3\n[2,3]\n[2,3]\n[1,2,3]\n{\"key\":0,\"value\":1}\n\"Cannot index array with string \\\"a\\\"\"\n[]\n",
        0,
    );
    check(
        r#"jq -nc '{a: [1, {b: 2}]} | . as {a: [$x, {$b}]} | [$x, $b], [tostream], fromstream(tostream), walk(if type == "number" then . * 2 else . end)'"#,
        "[1,2]\n[[[\"a\",0],1],[[\"a\",1,\"b\"],2],[[\"a\",1,\"b\"]],[[\"a\",1]],[[\"a\"]]]\n{\"a\":[1,{\"b\":2}]}\n{\"a\":[2,{\"b\":4}]}\n",
        0,
    );
}

#[test]
fn computes() {
    check(
        r#"jq -nc '[(1, 2) * (3, 4)], {a: (1, 2)}, 1e1000, 0.1 + 0.2, 1e-5, 3.0, 1e17, 5 % 3, "ab" * 2, [1, 2] - [1], {a: {b: 1}} * {a: {c: 2}}'"#,
        "[3,6,4,8]\n{\"a\":1}\n{\"a\":2}\n1.7976931348623157e+308\n0.30000000000000004\n1e-05\n3\n1e+17\n2\n\"abab\"\n[2]\n{\"a\":{\"b\":1,\"c\":2}}\n",
        0,
    );
    check(
        "jq -nc 'def f($a; g): $a + g; f(1; 2), reduce range(5) as $i (0; . + $i), [foreach (1, 2) as $i (0; . + $i; -.)], [limit(2; repeat(1))], (0 | until(. > 100000; . + 1)), [label $out | 1, break $out, 2]'",
        "3\n10\n[-1,-3]\n[1,1]\n100001\n[1]\n",
        0,
    );
    check(
        r#"jq -nc '[3, "a", null, [1], {}, false, 3] | sort, unique, min, any, all, index(3), flatten, (map(type) | group_by(.) | length)'"#,
        "[null,false,3,3,\"a\",[1],{}]\n[null,false,3,\"a\",[1],{}]\nnull\ntrue\nfalse\n0\n[3,\"a\",null,1,{},false,3]\n6\n",
        0,
    );
    check(
        r#"jq -nc '"a-b-c" | split("-"), gsub("(?<x>[ab])"; "<\(.x)>"), test("B"; "i"), [scan("\\w")], [match("-"; "g").offset], ltrimstr("a"), .[2:], @base64, (@base64 | @base64d), ascii_upcase, [splits("-")]'"#,
        "[\"a\",\"b\",\"c\"]\n\"<a>-<b>-c\"\ntrue\n[\"a\",\"b\",\"c\"]\n[1,3]\n\"-b-c\"\n\"b-c\"\n\"YS1iLWM=\"\n\"a-b-c\"\n\"A-B-C\"\n[\"a\",\"b\",\"c\"]\n",
        0,
    );
    check(
        r#"jq -nr '[1, "a\"\tb", null] | @csv, @tsv, @sh, @json "v=\(.)", join("+"), ("é /" | @uri), (0 | todate), ("2020-01-02T03:04:05Z" | fromdate)'"#,
        "1,\"a\"\"\tb\",\n1\ta\"\\tb\t\n1 'a\"\tb' null\nv=[1,\"a\\\"\\tb\",null]\n1+a\"\tb+\n%C3%A9%20%2F\n1970-01-01T00:00:00Z\n1577934245\n",
        0,
    );
    check(
        r#"jq -nc '(try error({a: 1}) catch .a), (try (1 + "a") catch .), (null // 2), ([[1, 2], [3]] | transpose, [combinations]), ({a: 1} | contains({a: 1}), has("b"), with_entries(.key += "x"))'"#,
        "1\n\"number (1) and string (\\\"a\\\") cannot be added\"\n2\n[[1,3],[2,null]]\n[[1,3],[2,3]]\ntrue\nfalse\n{\"ax\":1}\n",
        0,
    );
}

#[test]
fn reads_and_prints() {
    check(
        r#"echo '{"b": [], "a": {"é": "\ud83d\ude00\n"}}' | jq -Sa .; echo '1 2 3' | jq -nc '[inputs]'; printf 'a\nb' | jq -Rs .; echo '"a" "b"' | jq -j ."#,
        "{\n  \"a\": {\n    \"\\u00e9\": \"\\ud83d\\ude00\\n\"\n  },\n  \"b\": []\n}\n[1,2,3]\n\"a\\nb\"\nab",
        0,
    );
    check(
        "jq -nc '$ARGS.positional' --args a b; echo '[1, [2]]' | jq -c --stream .; jq -n --arg a 1 --argjson b 1 '[$a, $b]' -c",
        "[\"a\",\"b\"]\n[[0],1]\n[[1,0],2]\n[[1,0]]\n[[1]]\n[\"1\",1]\n",
        0,
    );
    check(
        "seq 50000 | jq -s . | jq -c '[length, add]'; seq 50000 | jq '{a: .}' | jq -s length",
        "[50000,1250025000]\n50000\n",
        0,
    );
    check(
        r#"jq -n 'nope'; echo $?; jq -n 'error("x")'; echo $?; jq -ne false; echo $?; jq . missing; echo $?; jq --nope; echo $?"#,
        "3\n5\nfalse\n1\n2\n2\n",
        0,
    );
}

#[test]
fn alternative_patterns() {
    check(
        r#"echo '[[1,2],{"a":3},4]' | jq -c '.[] as [$a, $b] ?// {$a} ?// $c | [$a, $b, $c]'"#,
        "[1,2,null]\n[3,null,null]\n[null,null,4]\n",
        0,
    );
    check(
        r#"echo '[[3]]' | jq -c '1 as $z | .[] as [$a] ?// [$b] | if $a != null then error("no") else [$a, $b, $z, .] end'"#,
        "[null,3,1,[[3]]]\n",
        0,
    );
    check(
        r#"jq -nc '"\(1 as [$a] ?// $a | $a)", reduce ([1], 2) as [$a] ?// $a (0; . + $a), ([null] | .[0]? // 5)'; jq -n '1 as [$a] ?// {$a} | $a'"#,
        "\"1\"\n3\n5\n",
        5,
    );
}
