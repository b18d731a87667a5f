//! The expected output and status of each script are those of the GNU tools.

use crate::support::check;

#[test]
fn date_reads_what_people_write() {
    check(
        r#"for d in 2024-03-01 20240301 3/1/24 '1 Mar 2024 3pm' 'March 1, 2024 12:05 am' 2024-03-01T09:00:00.5Z 'Fri, 01 Mar 2024 12:00:00 -0530' 'Fri Mar  1 09:00:00 EST 2024' 01-mar-2024 @-1.5
        do date -d "$d" '+%F %T.%3N'; done"#,
        "2024-03-01 00:00:00.000\n2024-03-01 00:00:00.000\n2024-03-01 00:00:00.000\n\
         2024-03-01 15:00:00.000\n2024-03-01 00:05:00.000\n2024-03-01 09:00:00.500\n\
         2024-03-01 17:30:00.000\n2024-03-01 14:00:00.000\n2024-03-01 00:00:00.000\n\
         1969-12-31 23:59:58.500\n",
        0,
    );
    check(
        r#"for d in '+1 month' '1 year ago' 'next week' yesterday '-90 minutes' '12:00 +1 day' '12:00 UTC +1 day' '2 days 3 hours ago'
        do date -d "2024-01-31 $d" '+%F %T'; done"#,
        "2024-03-02 00:00:00\n2023-01-31 00:00:00\n2024-02-07 00:00:00\n2024-01-30 00:00:00\n\
         2024-01-30 22:30:00\n2024-02-01 11:00:00\n2024-02-01 12:00:00\n2024-02-01 21:00:00\n",
        0,
    );
    check(
        "date -d 'last friday' +%a%T; date -d 'next mon' +%a; date -d 2023-02-29; echo $?
        date -d 25:00; echo $?; date -d 'soon'",
        "Fri00:00:00\nMon\n1\n1\n",
        1,
    );
    check(
        r#"TZ=EST5EDT,M3.2.0,M11.1.0 date -d '2024-07-01 12:00 UTC'
        date -d 'TZ="JST-9" 2024-01-01 09:00' +%T"#,
        "Mon Jul  1 08:00:00 EDT 2024\n00:00:00\n",
        0,
    );
}

#[test]
fn date_formats() {
    check(
        "date -d @1709283605 '+%a %A %b %B %c|%C %d %D %e %G %H %I %j %k %l %m %n%p %P %q %r %R %s %u %U %V %w %x %X %y %z %:z %Z %% %-d %_m %^b %Q %'",
        "Fri Friday Mar March Fri Mar  1 09:00:05 2024|20 01 03/01/24  1 2024 09 09 061  9  9 03 \n\
         AM am 1 09:00:05 AM 09:00 1709283605 5 08 09 5 03/01/24 09:00:05 24 +0000 +00:00 UTC % 1  3 MAR %Q %\n\
         ",
        0,
    );
    check(
        r"d=@1709283605; date -d $d; date -Rd $d; date -I -d $d; date -Im -d $d
        date --rfc-3339=ns -d $d; touch -d $d f; date -r f +%s; printf '@0\n@1\n' | date -f - +%S",
        "Fri Mar  1 09:00:05 UTC 2024\nFri, 01 Mar 2024 09:00:05 +0000\n2024-03-01\n\
         2024-03-01T09:00+00:00\n2024-03-01 09:00:05.000000000+00:00\n1709283605\n00\n01\n",
        0,
    );
}

#[test]
fn env_timeout_and_which() {
    check(
        "env -i A=1 B=2 A=3; A=1 env -u A printenv A; echo $?; env A=1 sh -c 'echo $A'; mkdir d
        touch d/f; env -C d ls; env nonesuch; echo $?; env --bad",
        "A=3\nB=2\n1\n1\nf\n127\n",
        125,
    );
    check(
        "timeout 0.05 sleep 5; echo $?; timeout 5 sh -c 'exit 3'; echo $?
        timeout --preserve-status 0.05 sleep 1m; echo $?; timeout x true; echo $?; sleep 0 0s
        sleep x",
        "124\n3\n143\n125\n",
        1,
    );
    check(
        r#"which nonesuch; echo $?; basename "$(which cat)"; uname; uname -so"#,
        "1\ncat\nLinux\nLinux GNU/Linux\n",
        0,
    );
}

#[test]
fn env_splits_with_quotes() {
    check(
        r#"env -S "A='b  c' printenv A"; stdbuf -oL env -S 'printf [%s] "" a\_b "c\"d"'"#,
        "b  c\n[][a][b][c\"d]",
        0,
    );
}
