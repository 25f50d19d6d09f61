//! Records which model wrote each CSV table. A table has no field for the model's name, so a
//! manifest in the same directory stores it.

use crate::cli::CommandResult;
use crate::cli::io::files;
use crate::file_system;
use crate::ir::Model;
use serde_json::{Map, Value as Json};
use std::path::Path;

const MANIFEST_NAME: &str = ".mtl-tables.json";

/// Returns the name of the model that wrote `table`, or `None` if the manifest does not list it.
pub fn read_table_owner(table: &Path) -> Option<String> {
    let manifest = read_manifest(&table.with_file_name(MANIFEST_NAME));
    let owner = manifest.get(table.file_name()?.to_str()?)?;
    owner.as_str().map(str::to_owned)
}

/// Records in the manifest that `model` wrote `tables`, which share one directory.
pub fn record_table_owner(tables: &[&Path], model: &Model) -> CommandResult {
    let Some(first_table) = tables.first() else {
        return Ok(());
    };
    let path = first_table.with_file_name(MANIFEST_NAME);
    let mut manifest = read_manifest(&path);
    for name in tables.iter().filter_map(|table| table.file_name()) {
        manifest.insert(name.to_string_lossy().into(), model.name.as_str().into());
    }
    files::write(&path, format!("{:#}\n", Json::Object(manifest)).as_bytes())
}

/// Returns an empty map if the manifest is missing or invalid.
fn read_manifest(path: &Path) -> Map<String, Json> {
    let text = file_system::read_text(path).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}
