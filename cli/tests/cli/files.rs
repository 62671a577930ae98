//! Files as people save them, and files that are broken or too large.

use crate::{Folder, SHOP, edited, plan};
use ecs_delta::template::{Source, Template};

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_to_save_a_template_gives_the_same_plan() {
    let after = edited(SHOP, "Count: 2", "Count: 3") + "Description: café 🚀\n";
    let expected = plan(SHOP, &after, &["--json"]).says(&["UpdateService"]).out;
    let json = format!("{:#}", Template::parse(Source::new("", &after)).unwrap().value);
    let crlf = after.replace('\n', "\r\n");
    let saved = [
        format!("\u{feff}{crlf}").into_bytes(),
        utf16(&crlf, u16::to_le_bytes),
        utf16(&json, u16::to_be_bytes),
        after.replace('\n', "\r").into(),
        json.replace("  ", "\t").replace('🚀', "\\ud83d\\ude80").into(),
        format!("---\n{after}---\n").into(),
        serde_json::json!({ "TemplateBody": after }).to_string().into(),
        serde_json::json!(after).to_string().into(),
        edited(&after, "[subnet-a]", "[\n  subnet-a\n  ]").into(),
        format!("Metadata: &base {{Cluster: shop, DesiredCount: 9}}\n{}", edited(&after, "Cluster: shop", "<<: *base"))
            .into(),
        edited(&after, "Command: true", "Command: Yes").into(),
    ];
    for (index, bytes) in saved.iter().enumerate() {
        let run = Folder::new().with("old", SHOP).with("new", bytes).plan("old", "new", &["--json"]).exits(0);
        assert_eq!(run.out, expected, "variant {index}");
    }
}

#[track_caller]
fn rejected(name: &str, content: impl AsRef<[u8]>, fragments: &[&str]) {
    Folder::new().with("good", SHOP).with(name, content).plan("good", name, &[]).exits(1).says(&[name]).says(fragments);
}

#[test]
fn a_broken_file_gets_its_line_and_cause() {
    rejected("a.yaml", edited(SHOP, "      Cluster", "\tCluster"), &["line 13", "tab"]);
    rejected("a.yaml", edited(SHOP, "[subnet-a]", "*nets"), &["line 20", "anchor"]);
    rejected("a.yaml", edited(SHOP, "    Type: Custom::EcsService\n", ""), &["line 9: Web", "needs a Type"]);
    rejected("a.yaml", edited(SHOP, "Cluster: shop", "Cluster: {{cluster}}"), &["line 13", "quotes"]);
    rejected("a.yaml", format!("{SHOP}---\n{SHOP}"), &["line 22", "second YAML document"]);
    rejected("a.yaml", "Resources: &loop\n  A: *loop\n", &["line 2", "alias"]);
    rejected("a.yaml", b"Resources: {}\nDescription: caf\xe9\n", &["line 2", "UTF-8"]);
    rejected("a.yaml", "services:\n  web: {}\n", &["not a CloudFormation template"]);
    rejected("a.yaml", edited(SHOP, "Resources:", "Resources:\u{a0}"), &["line 3", "no-break space"]);
    rejected("a.json", "// ours\n{}", &["line 1", "invalid JSON"]);
    rejected("a.yaml", format!("```yaml\n{SHOP}```\n"), &["line 1", "code fence"]);
    rejected("a.yaml", "# nothing\n", &["empty"]);
    rejected("a.json", "{\n\"Resources\": {},\n}", &["line 3", "trailing comma"]);
    Folder::new().plan("missing.yaml", "absent.yaml", &[]).exits(1).says(&["cannot read absent.yaml"]);
}

#[test]
fn size_nesting_and_expansion_have_limits() {
    rejected("a.yaml", vec![b' '; (16 << 20) + 1], &["limit of 16 MiB"]);
    rejected("a.yaml", format!("Resources: {}{}", "[".repeat(150), "]".repeat(150)), &["limit of 100 levels"]);
    let levels = |count: usize, level: &dyn Fn(usize) -> String| (0..count).map(level).collect::<String>();
    let deep = levels(200, &|n| format!("a{}: &a{0} [*a{n}]\n", n + 1));
    rejected("a.yaml", format!("a0: &a0 x\n{deep}"), &["limit of 100 levels"]);
    let wide = levels(40, &|n| format!("a{}: &a{0} [*a{n}, *a{n}]\n", n + 1));
    rejected("a.yaml", format!("a0: &a0 x\n{wide}"), &["aliases", "limit of 1000000 values"]);

    let doubling = levels(40, &|_| "!Sub ['${a}${a}', {a: ".into()) + "text" + &"}]".repeat(40);
    rejected("a.yaml", edited(SHOP, "Cluster: shop", &format!("Cluster: {doubling}")), &["limit of 64 MiB"]);
    let loops = levels(30, &|n| format!("{{'Fn::ForEach::L{n}': [I{n}, [a, b], ")) + "{}" + &"]}".repeat(30);
    rejected("a.yaml", format!("Resources: {loops}"), &["loops", "limit of"]);
    let conditions = levels(500, &|n| format!("  C{n}: !Not [!Condition C{}]\n", n + 1));
    rejected("a.yaml", format!("{SHOP}    Condition: C0\nConditions:\n{conditions}"), &["limit of 200 levels"]);
}

#[test]
fn a_deployed_template_is_known_again_after_packaging_and_without_its_non_ascii_text() {
    use ecs_delta::template::deployed::{is_same, packaged, parse};
    let local = "Description: 🚀 Shop\nResources:\n  F: {Type: F, Metadata: {Tag: !Ref T}, \
                 Properties: {A: 1.10, B: !GetAtt X.Y}}\n";
    let deployed = "Description: ? Shop\nResources:\n  F:\n    Type: F\n    Metadata: {Tag: v1, SamResourceId: F}\n    \
                    Properties: {A: 1.1, B: {'Fn::GetAtt': [X, Y]}, CodeUri: 's3://b/k'}\n";
    let deployed = parse("", deployed).unwrap().value;
    let matches = |text: &str| is_same(&packaged(&parse("", text).unwrap().value, &deployed), &deployed);
    assert!(matches(local) && !matches(&edited(local, "1.10", "1.2")) && !matches(&edited(local, "X.Y", "X.Z")));
}
