//! What `install` does before it needs an account. The rest runs against ministack, in tests/external.

use crate::Folder;
use ecs_delta::template::Template;

fn with_zips() -> Folder {
    Folder::new().with("zips/handler.zip", "PK function").with("zips/delta-ecs-service.zip", "PK type")
}

fn exported(folder: &Folder) -> Template {
    folder.run(&["install", "--handler", "zips", "--export", "out"]).exits(0).says(&["ecs-delta.yaml"]);
    Template::read(&folder.0.join("out/ecs-delta.yaml")).unwrap()
}

#[test]
fn the_exported_template_differs_from_the_installer_only_in_where_the_zips_are() {
    let folder = with_zips();
    let mut template = exported(&folder).value;
    let code = template["Resources"]["Function"]["Properties"]["Code"].take();
    assert_eq!(code["S3Bucket"]["Fn::Sub"], "${BucketPrefix}-${AWS::Region}");
    assert_eq!(folder.read(&format!("out/{}", code["S3Key"].as_str().unwrap())), "PK function");
    let package = template["Resources"]["TypeVersion"]["Properties"]["SchemaHandlerPackage"].take();
    let key = package["Fn::Sub"].as_str().unwrap().strip_prefix("s3://${BucketPrefix}-${AWS::Region}/").unwrap();
    assert_eq!(folder.read(&format!("out/{key}")), "PK type");

    template["Parameters"].as_object_mut().unwrap().remove("BucketPrefix").unwrap();
    template["Resources"]["Function"]["Properties"]["Code"] = "dist/handler.zip".into();
    template["Resources"]["TypeVersion"]["Properties"]["SchemaHandlerPackage"] = "dist/delta-ecs-service.zip".into();
    assert_eq!(
        template,
        Template::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../template.yaml").as_ref()).unwrap().value
    );
}

#[test]
fn another_build_of_the_same_version_gets_another_key() {
    let key = |folder: &Folder| exported(folder).value["Resources"]["Function"]["Properties"]["Code"]["S3Key"].take();
    assert_eq!(key(&with_zips()), key(&with_zips()));
    assert_ne!(key(&with_zips()), key(&with_zips().with("zips/handler.zip", "PK rebuilt")));
}

#[test]
fn the_template_has_the_programs_version_and_the_help_has_its_parameters() {
    let folder = with_zips();
    let template = exported(&folder);
    assert_eq!(template.value["Outputs"]["Version"]["Value"], env!("CARGO_PKG_VERSION"));
    let names: Vec<_> = template.parameter_names().map(String::as_str).filter(|it| *it != "BucketPrefix").collect();
    folder.run(&["install", "--help"]).exits(0).says(&names);
}

#[test]
fn a_mistake_is_named_before_aws_is_asked() {
    let folder = with_zips().with("empty/handler.zip", "").with("values.json", r#"{"Cluster": "shop"}"#);
    let refuses = |arguments: &[&str], cause| folder.run(&[&["install"], arguments].concat()).exits(1).says(&[cause]);
    refuses(&[], "--handler DIR");
    refuses(&["--handler", "nowhere"], "cannot read nowhere/handler.zip");
    refuses(&["--handler", "empty"], "empty/handler.zip is not a zip");
    refuses(&["--parameter", "Form=custom"], "no parameter Form; it takes ");
    refuses(&["--parameters", "values.json"], "no parameter Cluster;");
    refuses(&["--parameter", "Forms=all"], "Forms must be one of its AllowedValues");
    refuses(&["--export", "out", "--parameter", "Forms=custom"], "cannot be used with");
    refuses(&["--handler", "zips", "--export", "values.json"], "cannot write values.json/");
    refuses(&["--handler", "zips"], "no AWS Region");
    refuses(&["--handler", "zips", "--region", "eu-west-1", "--bucket", "s3://mine"], "a bucket's name");
}
