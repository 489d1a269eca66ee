//! The README's commands, typed as they stand, and the manual's links.

use std::fs;
use std::path::Path;

use serde_json::{Deserializer, Value, json};

use crate::support::Home;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
async fn the_readmes_curl_walk_sells_the_one_pair_to_ann() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let mut blocks = readme.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let walk = blocks.find(|block| block.contains("curl ")).expect("a block with curl");
    let home = Home::new();
    let node = home.serve().await;

    let said = home.shell(&format!("set -e\n{walk}")).await.ok();

    // The replies come first, and then what the two commands print.
    let replies: Vec<Value> = Deserializer::from_str(&said).into_iter().take(4).map(Result::unwrap).collect();
    assert_eq!(replies[0]["state"], "open");
    assert_eq!(replies[1]["code"], "all_held");
    assert_eq!([&replies[2]["buyer"], &replies[2]["status"]], [&json!("ann"), &json!("confirmed")]);
    assert_eq!(replies[3]["items"][0]["availability"], "sold_out");
    let audit = home.admin().await.get("/v1/activities/sneaker-drop/audit").await.ok();
    assert!(audit["ok"] == true && said.contains(audit["hash"].as_str().unwrap()), "{said}");
    drop(node);
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let home = Home::new();
    home.write("completions", home.shell("doorbuster completions bash").await.ok());
    let offers = async |words: &str| {
        let typed = format!("COMP_WORDS=(doorbuster {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        let ask = r#"_doorbuster doorbuster "${COMP_WORDS[COMP_CWORD]}" ""; echo "${COMPREPLY[@]}""#;
        home.shell(&format!("bash -c '. ./completions; {typed}; {ask}'")).await.ok()
    };
    assert_eq!(offers("recon").await, "reconcile\n");
    assert_eq!(offers("demo --ke").await, "--keep\n");
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| -> String {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let files_in = |folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let pages = [".", "docs/guide", "docs/reference", "docs/design", "bench", "chaos"].into_iter().flat_map(files_in);
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_section = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            let is_found =
                target.exists() && (section.is_empty() || fs::read_to_string(&target).is_ok_and(has_section));
            assert!(is_found, "{} links to {link}", page.display());
        }
    }
}
