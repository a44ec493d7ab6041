//! The manual says what the code does.

use bootproof::harness::Budget;
use bootproof::harness::budget::brief;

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
