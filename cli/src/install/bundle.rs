//! The installer's template and the two zips that it points at.

use crate::template::{Source, Template};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::fs;
use std::path::Path;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const EXPORTED_TEMPLATE: &str = "ecs-delta.yaml";

const TEMPLATE: &str = include_str!("../../../template.yaml");
const FUNCTION_ZIP: &str = "handler.zip";
const TYPE_ZIP: &str = "delta-ecs-service.zip";

#[cfg(feature = "bundle")]
const BUILT_IN: Option<[&[u8]; 2]> =
    Some([include_bytes!("../../../dist/handler.zip"), include_bytes!("../../../dist/delta-ecs-service.zip")]);
#[cfg(not(feature = "bundle"))]
const BUILT_IN: Option<[&[u8]; 2]> = None;

/// Lambda takes code only from a bucket in its own Region, and a StackSet gives every Region the same values.
const BUCKET_PARAMETER: &str = "  BucketPrefix:
    Description: The zips are in the bucket PREFIX-REGION, which may be another account's.
    Type: String
    AllowedPattern: ^[a-z0-9][a-z0-9.-]*$
    ConstraintDescription: must be the start of a bucket's name
";

pub fn template() -> Result<Template> {
    Template::parse(Source::new("template.yaml", TEMPLATE))
}

pub struct Zip {
    /// It depends on the content, so the same release is no change and any other build is one.
    pub key: String,
    pub content: Vec<u8>,
}

impl Zip {
    fn new(name: &str, content: Vec<u8>) -> Self {
        let digest: String = Sha256::digest(&content)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { key: format!("ecs-delta/{VERSION}/{digest}/{name}"), content }
    }

    fn read(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let content = fs::read(&path).with_context(|| format!("--handler: cannot read {}", path.display()))?;
        ensure!(content.starts_with(b"PK"), "--handler: {} is not a zip", path.display());
        Ok(Self::new(name, content))
    }
}

pub struct Bundle {
    /// The function's, then the registry type's.
    pub zips: [Zip; 2],
}

impl Bundle {
    pub fn load(folder: Option<&Path>) -> Result<Self> {
        if let Some(folder) = folder {
            return Ok(Self { zips: [Zip::read(folder, FUNCTION_ZIP)?, Zip::read(folder, TYPE_ZIP)?] });
        }
        let [function, registry] = BUILT_IN.context(
            "this ecs-delta was built by cargo alone, and has no handler inside it. Use the wheel or the npm package, \
             or pass --handler DIR with the zips that `make package` leaves in dist/",
        )?;
        Ok(Self { zips: [Zip::new(FUNCTION_ZIP, function.into()), Zip::new(TYPE_ZIP, registry.into())] })
    }

    /// `bucket` is a text for `Fn::Sub`, or a plain name.
    pub fn template_in(&self, bucket: &str) -> String {
        let [function, registry] = &self.zips;
        let scalar = |text: &str| format!("{}\"{text}\"", if text.contains("${") { "!Sub " } else { "" });
        let code = format!("{{S3Bucket: {}, S3Key: {}}}", scalar(bucket), scalar(&function.key));
        let package = scalar(&format!("s3://{bucket}/{}", registry.key));
        TEMPLATE.replace(&format!("dist/{FUNCTION_ZIP}"), &code).replace(&format!("dist/{TYPE_ZIP}"), &package)
    }

    /// Lays the files out as the bucket is to hold them, and returns their names.
    pub fn export(&self, folder: &Path) -> Result<Vec<&str>> {
        let template = self.template_in("${BucketPrefix}-${AWS::Region}");
        let template = template.replacen("\nConditions:", &format!("{BUCKET_PARAMETER}\nConditions:"), 1);
        let zips = self.zips.iter().map(|zip| (zip.key.as_str(), zip.content.as_slice()));
        let write = |(name, content)| {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, content))
                .with_context(|| format!("cannot write {}", path.display()))?;
            Ok(name)
        };
        zips.chain([(EXPORTED_TEMPLATE, template.as_bytes())]).map(write).collect()
    }
}
