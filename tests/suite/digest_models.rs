//! Writes the random models whose suites `tests/digests` pins.

use crate::brute_force::{ModelStyle, generate_random_model};
use std::path::PathBuf;

#[test]
#[ignore = "run by .ci/checks/digests.sh"]
fn write_random_models() {
    let directory = PathBuf::from(std::env::var_os("MTL_MODELS_DIRECTORY").unwrap());
    let styles =
        [ModelStyle::Guarded, ModelStyle::Guarded, ModelStyle::Composed].into_iter().cycle();
    let texts = (0..).zip(styles).map(|(seed, style)| generate_random_model(seed, style));
    let valid_texts = texts.filter(|text| mtl::check::text(text).1.model.is_some());
    for (index, text) in valid_texts.take(200).enumerate() {
        std::fs::write(directory.join(format!("{index:03}.mtl")), text).unwrap();
    }
}
