//! Serializes a profile for `mtl profile --format json`.

use crate::ir::{Model, Profile, TransitionKeys};
use serde::Serialize;

#[derive(Serialize)]
struct ProfileJson<'a> {
    profile: &'a str,
    profile_hash: String,
    transitions: Vec<TransitionJson<'a>>,
    classes: Vec<ClassJson<'a>>,
    usecases: Vec<UseCaseJson<'a>>,
}

#[derive(Serialize)]
struct TransitionJson<'a> {
    #[serde(flatten)]
    keys: TransitionKeys<'a>,
    probability: f64,
}

#[derive(Serialize)]
struct ClassJson<'a> {
    input: String,
    class: &'a str,
    probability: f64,
}

#[derive(Serialize)]
struct UseCaseJson<'a> {
    usecase: &'a str,
    probability: f64,
}

pub fn build_profile_json<'a>(model: &'a Model, profile: &'a Profile) -> impl Serialize + 'a {
    let transitions = model.transition_ids().map(|id| TransitionJson {
        keys: model.transition_keys(id),
        probability: profile.transition_probability(model, id),
    });
    let classes = model.class_ids().map(|id| ClassJson {
        input: model.input_name(id),
        class: &model[id].name,
        probability: profile.classes[id.index()],
    });
    let use_cases = model.roots.iter().zip(&profile.roots).filter_map(|(root, &probability)| {
        Some(UseCaseJson { usecase: &root.use_case.as_ref()?.name, probability })
    });
    ProfileJson {
        profile: &profile.name,
        profile_hash: profile.compute_fingerprint(model),
        transitions: transitions.collect(),
        classes: classes.collect(),
        usecases: use_cases.collect(),
    }
}
