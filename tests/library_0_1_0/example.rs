//! The library example of docs/testing.md in release 0.1.0. The body of the test must not change.

use serde_json::{Value, json};

/// The system under test.
#[derive(Default)]
struct Counter {
    total: i64,
}

impl Counter {
    fn answer(&mut self, message: &Value) -> Value {
        match message["type"].as_str() {
            Some("start") => self.total = 0,
            Some("step") => self.total += message["inputs"]["n"].as_i64().unwrap(),
            _ => {}
        }
        json!({ "outputs": { "total": self.total } })
    }
}

#[test]
fn counter_conforms_to_model() {
    let (sources, checked) = mtl::check::text(include_str!("counter.mtl"));
    let model = checked.model.expect("the model has errors");
    let request = mtl::generate::Request { seed: 1, count: Some(100), ..Default::default() };
    let mut counter = Counter::default();
    let report = mtl::execute::test(&model, &request, &mut |message: &serde_json::Value| counter.answer(message));
    assert!(report.passed(), "{}", report.describe(&model, &sources));
}
