//! The shell commands that deploy a migration. They keep no state, so they can be run again at any point.

use super::Options;
use super::index::Index;
use super::run::{CHANGE_SET_FILE, TAGGINGS, UNTAGGINGS, UPLOADS};
use crate::terminal::quoted;

pub struct Script<'a> {
    pub options: &'a Options,
    pub index: &'a Index,
    pub digest: &'a str,
}

impl Script<'_> {
    /// Each command ends in `|| exit`, since `set -e` does nothing in a script that is part of a condition.
    pub fn commands(&self) -> String {
        let Options { stack, account, out, .. } = self.options;
        let flags = account.flags();
        let stack = match stack {
            Some(name) => format!("STACK={}", quoted(name)),
            None => r#": "${STACK:?set STACK to the name of the stack}""#.into(),
        };
        let bucket = match self.index.has_nested_stacks() {
            true => "\n: \"${BUCKET:?set BUCKET to an S3 bucket for the nested templates}\"",
            false => "",
        };
        let each_call = |is_needed: bool, folder: &str, verb: &str, margin: &str| match is_needed {
            true => format!(
                "{margin}for CALL in \"$WORK\"/{folder}/*; do\n\
                 {margin}  [ ! -f \"$CALL\" ] || aws {verb}{flags} --cli-input-json \"file://$CALL\" || exit\n\
                 {margin}done\n"
            ),
            false => String::new(),
        };
        let release = each_call(!self.index.renamed.is_empty(), TAGGINGS, "ecs tag-resource", "  ");
        let untag = if self.index.moves_listeners { "elbv2 remove-tags" } else { "ecs untag-resource" };
        let untag = each_call(self.index.is_back, UNTAGGINGS, untag, "");
        let shallow = if self.options.shallow { " --shallow" } else { "" };
        let (steps, digest) = (quoted(&format!("--steps={}", out.display())), self.digest);
        format!(
            r#"(
{stack}{bucket}
ask() {{ ecs-delta migration{flags} {steps} --id {digest} --stack "$STACK" "$@"; }}
WORK=$(mktemp -d) || exit
trap 'rm -rf "$WORK"' EXIT
URL= CHANGES=
[ -z "${{BUCKET-}}" ] || URL=$(aws s3 presign{flags} "s3://$BUCKET/ecs-delta") || exit
while :; do
  ask next --work "$WORK" --url "${{URL%%\?*}}" --after "$CHANGES"{shallow} || exit
  [ -f "$WORK/{CHANGE_SET_FILE}" ] || break
  [ ! -d "$WORK/{UPLOADS}" ] || aws s3 cp{flags} --recursive --only-show-errors \
    "$WORK/{UPLOADS}" "s3://$BUCKET/ecs-delta" || exit
  CHANGES=$(aws cloudformation create-change-set{flags} --cli-input-json "file://$WORK/{CHANGE_SET_FILE}" \
    --query Id --output text) || exit
  ask check "$CHANGES" || exit
{release}  aws cloudformation execute-change-set{flags} --change-set-name "$CHANGES" || exit
done
{untag})
"#
        )
    }
}
