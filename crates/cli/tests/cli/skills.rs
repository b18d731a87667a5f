use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Barrier;

use serde_json::json;
use strands_testkit::{Response, Server};

use crate::support::{World, calls, finish, reminders, results, say, texts, tool_names};

fn skill_file(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nBody of {name}.\n")
}

fn add(world: &World, parent: impl AsRef<Path>, name: &str, description: &str) {
    world.write(parent.as_ref().join(name).join("SKILL.md"), skill_file(name, description));
}

/// `name=description` for each skill in the system prompt.
fn listed(model: &Server) -> Vec<String> {
    let system = texts(model.requests().last().expect("a request"), "system").concat();
    let entry = |line: &str| {
        let (entry, _) = line.strip_prefix("<skill><name>")?.split_once("</description>")?;
        Some(entry.replace("</name><description>", "="))
    };
    system.lines().filter_map(entry).collect()
}

/// The skills that a run lists, and its warnings.
fn start(world: &World, args: &[&str]) -> (Vec<String>, Vec<String>) {
    let model = Server::scripted([say("done")]);
    let ran = world.run(&model, &[&["-p", "go"], args].concat()).ok();
    let warnings = ran.stderr.lines().filter(|line| line.starts_with("warning: ") && line.contains("skill"));
    (listed(&model), warnings.map(String::from).collect())
}

fn load(name: &str) -> (&'static str, serde_json::Value) {
    ("skills", json!({"skill_name": name}))
}

#[test]
fn with_no_skill_there_is_no_tool_and_no_list() {
    let world = World::new();
    add(&world, "elsewhere", "a", "d");
    for args in [&["-p", "go"][..], &["-p", "go", "--skills", "off"]] {
        let model = Server::scripted([say("done")]);
        let ran = world.run(&model, args).ok();
        assert!(
            !String::from_utf8_lossy(&model.requests()[0].body).contains("skills")
                && !ran.stderr.contains("skill")
        );
        add(&world, ".agent/skills", "a", "d");
    }
}

#[test]
fn the_tool_gives_the_instructions_and_their_files() {
    let world = World::new();
    let front = "\u{feff}---\r\nname: pdf\r\ndescription: Use when: a PDF\r\nallowed-tools: [read, shell]\r\ncompatibility: Linux\r\nmetadata:\r\n  a: 1\r\n---\r\n";
    let body = "Step.\r\n".repeat(2_000);
    world.write(".agent/skills/pdf/skill.md", format!("{front}{body}"));
    for file in ["scripts/b.py", "scripts/a/b/c.py", "scripts/a/b/c/deep.py", "assets/x.png", "other/y"] {
        world.write(format!(".agent/skills/pdf/{file}"), "");
    }
    symlink(&world.home, world.workspace.join(".agent/skills/pdf/references")).unwrap();
    world.write(world.home.join("private"), "");
    let model = Server::scripted([calls([load("pdf"), load("none")]), say("done")]);
    world.run(&model, &["-p", "go"]).ok();
    assert_eq!(listed(&model), ["pdf=Use when: a PDF"]);
    let results = results(&model);
    let (instructions, rest) = results[0].split_once("\nAllowed").unwrap();
    assert_eq!(instructions, body.replace('\r', ""));
    let location = world.workspace.join(".agent/skills/pdf/skill.md").display().to_string();
    let files = "Files, relative to that directory:\n  scripts/a/b/c.py\n  scripts/b.py\n  assets/x.png";
    assert_eq!(
        rest.to_lowercase(),
        format!(" tools: read, shell\nCompatibility: Linux\nLocation: {location}\n{files}").to_lowercase()
    );
    assert_eq!(results[1], "Error: there is no skill `none`. Available: pdf");
}

#[test]
fn a_prompt_can_start_with_a_skills_name() {
    let world = World::new();
    add(&world, ".agent/skills", "tidy", "d");
    for (prompt, loaded) in
        [("/tidy the code", true), ("$tidy", true), ("/tidy/file.rs is broken", false), ("use $tidy", false)]
    {
        let model = Server::scripted([say("done")]);
        world.run(&model, &["-p", prompt]).ok();
        let request = &model.requests()[0];
        assert_eq!(reminders(request).concat().contains("Body of tidy."), loaded, "{prompt}");
        assert_eq!(texts(request, "user"), [prompt]);
    }
}

#[test]
fn a_skill_can_be_kept_for_the_user() {
    let world = World::new();
    add(&world, ".agent/skills", "deploy", "d\ndisable-model-invocation: true");
    let model = Server::scripted([calls([load("deploy")]), say("done"), say("done")]);
    world.run(&model, &["-p", "go"]).ok();
    assert!(listed(&model).is_empty() && results(&model)[0].starts_with("Error: there is no skill"));
    world.run(&model, &["-p", "/deploy"]).ok();
    assert!(reminders(&model.requests()[2]).concat().contains("Body of deploy."));
}

#[test]
fn a_bad_skill_warns_and_the_rest_load() {
    let world = World::new();
    add(&world, "s", "good", "\"a </description> & b\\nc\"");
    add(&world, "s", "Odd_Name", "d");
    add(&world, "s", "blank", "''");
    world.write("s/broken/SKILL.md", "---\nname: [\n---\n");
    world.write("s/huge/SKILL.md", skill_file("huge", "d") + &" ".repeat(2 << 20));
    world.write("s/partial/SKILL.md", "---\nname: partial\n---\n");
    world.write("s/plain/SKILL.md", "# No front matter");
    world.write("s/notes.txt", "not a skill");
    world.write("empty/file", "");
    let (skills, warnings) = start(&world, &["--skills", "s,missing,empty"]);
    assert_eq!(skills, ["Odd_Name=d", "good=a &lt;/description&gt; &amp; b c"]);
    let causes = [
        "is blank",
        "s/broken/SKILL.md",
        "larger than 1024 KiB",
        "missing field `description`",
        "front matter",
        "/missing`",
        "holds no SKILL.md",
        "lowercase",
    ];
    assert!(
        warnings.len() == causes.len()
            && warnings.iter().zip(causes).all(|(line, cause)| line.contains(cause)),
        "{warnings:#?}"
    );
}

#[test]
fn a_source_is_a_file_a_skill_or_a_parent_and_later_ones_win() {
    let world = World::new();
    add(&world, "one", "a", "first");
    add(&world, "one", "b", "first");
    add(&world, "two", "a", "second");
    add(&world, &world.root, "c", "outside");
    let (skills, warnings) = start(&world, &["--skills", "one, two/a, ../c/SKILL.md"]);
    assert_eq!((skills, warnings), (["a=second", "b=first", "c=outside"].map(String::from).to_vec(), vec![]));
}

#[test]
fn the_last_of_a_name_wins_in_a_large_directory_too() {
    let world = World::new();
    for index in 0..200 {
        let file = skill_file(&format!("s{:03}", index % 100), &index.to_string());
        world.write(format!(".agent/skills/{index:03}/SKILL.md"), file);
    }
    let expected: Vec<_> = (0..100).map(|index| format!("s{index:03}={}", index + 100)).collect();
    assert_eq!(start(&world, &[]).0, expected);
}

#[test]
fn discovery_goes_from_the_user_to_the_workspace_and_is_off_by_default() {
    let world = World::new();
    world.write(".git/HEAD", "");
    let places = [
        world.home.join(".agents/skills"),
        world.home.join(".strands/cli/skills"),
        ".claude/skills".into(),
        "app/.codex/skills".into(),
        "app/.strands/skills".into(),
        "app/.agent/skills".into(),
    ];
    // Each place has its own skill and the next one's, which must lose.
    for (index, place) in places.iter().enumerate() {
        for name in [index, (index + 1).min(5)] {
            add(&world, place, &format!("s{name}"), &index.to_string());
        }
    }
    add(&world, world.root.join(".claude/skills"), "above", "d");
    assert_eq!(start(&world, &["-d", "app"]).0, ["s5=5"]);
    world.config(json!({"settings": {"skillDiscovery": true}}));
    assert_eq!(start(&world, &["-d", "app"]).0, ["s0=0", "s1=1", "s2=2", "s3=3", "s4=4", "s5=5"]);
    assert_eq!(start(&world, &["-d", "app", "--skills", "off"]).0, [""; 0]);

    let model = Server::scripted([say("done")]);
    finish(world.command(&model, &["-p", "go", "-d", "app"]).env("STRANDS_CLI_SKILL_DISCOVERY", "off")).ok();
    assert_eq!(listed(&model), ["s5=5"]);
}

#[test]
fn a_projects_links_cannot_leave_it_but_the_users_can() {
    let world = World::new();
    let outside = world.root.join("outside");
    add(&world, &outside, "far", "private");
    add(&world, "shared", "near", "d");
    let link = |target: &Path, link: &Path| {
        let link = world.workspace.join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(target, link).unwrap();
    };
    link(&outside.join("far"), ".agent/skills/directory".as_ref());
    link(&outside.join("far/SKILL.md"), ".agent/skills/file/SKILL.md".as_ref());
    link(&outside, ".claude/skills".as_ref());
    link("../../shared/near".as_ref(), ".agent/skills/near".as_ref());
    world.config(json!({"settings": {"skillDiscovery": true}}));
    let (skills, warnings) = start(&world, &[]);
    assert_eq!(skills, ["near=d"]);
    assert!(
        warnings.len() == 3 && warnings.iter().all(|line| line.contains("leads out of the project")),
        "{warnings:#?}"
    );

    link(&outside, &world.home.join(".claude/skills"));
    assert_eq!(start(&world, &[]).0, ["far=private", "near=d"]);
}

#[test]
fn urls_are_fetched_together_and_within_bounds() {
    let both = Barrier::new(2);
    let site = Server::new(move |request| match request.path.as_str() {
        path @ ("/a?token=hush" | "/b") => {
            both.wait();
            Response::new(200, "text/markdown", skill_file(&path[1..2], "remote"))
        }
        "/huge" => Response::new(200, "text/markdown", " ".repeat(2 << 20)).then_stall(),
        _ => Response::new(404, "text/plain", "no"),
    });
    let urls = ["a?token=hush", "b", "huge", "gone"].map(|path| format!("{}/{path}", site.url())).join(",");
    let model = Server::scripted([calls([load("a")]), say("done")]);
    let other_scheme = site.url().replace("http", "ftp");
    let ran = World::new().run(&model, &["-p", "go", "--skills", &format!("{urls},{other_scheme}")]).ok();
    assert_eq!(listed(&model), ["a=remote", "b=remote"]);
    assert_eq!(results(&model), [format!("Body of a.\n\nLocation: {}/a", site.url())]);
    assert!(tool_names(&model.requests()[0]).contains(&"skills".to_owned()));
    for cause in
        ["/huge`: it is larger than 1024 KiB", "/gone`: the server answered 404", "only fetched over https"]
    {
        assert!(ran.stderr.contains(cause), "{}", ran.stderr);
    }
}
