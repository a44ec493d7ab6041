//! The manual says what the code does.

mod config_keys;

use bootproof::harness::Budget;
use bootproof::harness::budget::brief;
use bootproof::harness::diagnosis::{Blame, Cause};
use bootproof::harness::lint::Rule;
use bootproof_lab::Fault;
use strum::{EnumMessage, VariantArray};

#[test]
fn the_table_of_budgets_is_current() {
    for (budget, covers) in Budget::table() {
        let row = format!("| `{budget}` | {} | {covers} |", brief(budget.default_limit()));
        assert!(include_str!("../../../docs/configuration.md").contains(&row), "docs/configuration.md lacks {row}");
    }
}

#[test]
fn the_example_scenario_is_the_one_that_is_tested() {
    let example = include_str!("../../../docs/writing-a-scenario.md")
        .split("```rust")
        .nth(1)
        .unwrap()
        .split("fn main")
        .next()
        .unwrap();
    let squeezed = |code: &str| code.split_whitespace().collect::<String>();
    assert!(squeezed(include_str!("../../src/main.rs")).contains(&squeezed(example)));
}

/// Checks that a page ends with `table`, or makes it so if `BOOTPROOF_TEST_UPDATE` is set.
#[track_caller]
fn ends_with(page: &str, header: &str, rows: impl Iterator<Item = String>) {
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(&path).unwrap();
    let rule = " --- |".repeat(header.matches('|').count() - 1);
    let wanted = format!(
        "{}{header}\n|{rule}\n{}",
        text.split(header).next().unwrap(),
        rows.map(|row| row + "\n").collect::<String>()
    );
    crate::support::assert_is_current(&path, &wanted);
}

#[test]
fn the_tables_of_diagnoses_faults_and_rules_are_generated() {
    let cause = |cause: &Cause| {
        let result = if cause.blame() == Blame::Product { "failure" } else { "error" };
        format!("| `{}` | {} | {result} | {} | {} |", cause.id(), cause.component(), cause.meaning(), cause.remedy())
    };
    ends_with(
        "diagnoses.md",
        "| Id | Component | JUnit | What happened | What to try |",
        Cause::VARIANTS.iter().map(cause),
    );
    let fault = |fault: &Fault| {
        format!(
            "| `{fault}` | {} | `{}` | `{}` |",
            fault.get_documentation().unwrap(),
            fault.scenario(),
            fault.diagnosis().id()
        )
    };
    ends_with("faults.md", "| Fault | What is wrong | Caught by | Diagnosis |", Fault::VARIANTS.iter().map(fault));
    let rule = |rule: &Rule| {
        let (severity, mistake, fix) = rule.describe();
        format!("| `{}` | {severity} | {mistake} | {fix} |", rule.id())
    };
    ends_with("lint.md", "| Rule | Severity | Mistake | Fix |", Rule::VARIANTS.iter().map(rule));
}
