//! A CEL expression about one object.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};
use cel::{Env, ExecutionError, IdedExpr, RuntimeOptions, extensions};
use serde_json::Value;

use super::shown::{self, shortened};

const VARIABLE: &str = "object";
const LENGTH_LIMIT: usize = 4096;
const DEPTH_LIMIT: u16 = 32;
/// The most items that the macros of one evaluation may visit, so that an expression cannot hold up the run.
const ITERATIONS_LIMIT: u64 = 1_000_000;
/// The crate parses and evaluates by recursion. In a debug build, a thread's usual stack holds only a few levels.
const STACK_BYTES: usize = 128 << 20;
const LONGEST_ERROR: usize = 200;

/// CEL's standard library, with those of Kubernetes' extensions that the crate has.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::sets, extensions::network] {
        env.add_extension(extension).expect("the extensions declare different functions");
    }
    env.set_options(RuntimeOptions::default().with_max_iterations(ITERATIONS_LIMIT));
    Arc::new(env)
});

pub(crate) struct Expression {
    tree: IdedExpr,
    /// The fields of the object that it reads, each as the keys and indexes that lead to it.
    paths: Vec<Vec<String>>,
}

/// What an expression says of one version of the object.
#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    True,
    False,
    /// It reads something that the object does not have, for this reason.
    Absent(String),
    /// It is wrong for this object, for this reason.
    Broken(String),
}

impl Expression {
    /// Parses and checks an expression. The error is worded to follow the expression's key.
    pub(crate) fn compile(source: &str) -> Result<Self, String> {
        stacker::grow(STACK_BYTES, || Self::parse_and_check(source))
    }

    fn parse_and_check(source: &str) -> Result<Self, String> {
        if source.len() > LENGTH_LIMIT {
            return Err(format!("is past the limit of {LENGTH_LIMIT} bytes: split it into several steps"));
        }
        let parser = ENV.parser().max_recursion_depth(DEPTH_LIMIT);
        let tree = parser.parse(source).map_err(|errors| {
            if errors.errors.iter().any(|error| error.msg.contains("Recursion limit")) {
                return format!("is past the limit of {DEPTH_LIMIT} levels of nesting: split it into several steps");
            }
            let describe = |error: &cel::ParseError| {
                let ((line, column), reason) = (error.pos, shortened(&error.msg, LONGEST_ERROR));
                format!(" at line {line}, column {column} of the expression: {reason}")
            };
            format!("is not valid CEL{}", errors.errors.first().map(describe).unwrap_or_default())
        })?;
        check_calls(&tree)?;
        check_variables(&tree)?;
        let mut paths = Vec::new();
        collect_paths(&tree, &mut paths);
        let expression = Self { tree, paths };
        match expression.evaluate(None) {
            Answer::Broken(reason) => Err(format!("{reason}: correct it")),
            _ => Ok(expression),
        }
    }

    /// Evaluates the expression on the object, which is `None` while it does not exist.
    pub(crate) fn evaluate(&self, object: Option<&Value>) -> Answer {
        let mut context = cel::Context::with_env(ENV.clone());
        context.add_variable_from_value(VARIABLE, object.map_or(cel::Value::Null, to_cel));
        match stacker::grow(STACK_BYTES, || context.resolve(&self.tree)) {
            Ok(cel::Value::Bool(true)) => Answer::True,
            Ok(cel::Value::Bool(false)) => Answer::False,
            Ok(other) => Answer::Broken(format!("gives a value of type {}, and must give a boolean", other.type_of())),
            Err(ExecutionError::NoSuchKey(key)) => Answer::Absent(format!("there is no field `{key}`")),
            Err(ExecutionError::IndexOutOfBounds(_)) => Answer::Absent("a list is too short".into()),
            Err(ExecutionError::IterationBudgetExceeded { limit }) => {
                Answer::Broken(format!("is past the limit of {limit} iterations"))
            }
            Err(_) if object.is_none() && !self.paths.is_empty() => Answer::Absent("`object` is null".into()),
            Err(error) => {
                Answer::Broken(format!("cannot be evaluated ({})", shortened(&error.to_string(), LONGEST_ERROR)))
            }
        }
    }

    /// What the object has in the fields that the expression reads.
    pub(crate) fn show(&self, object: &Value) -> String {
        shown::fields(object, &self.paths)
    }

    /// Whether it reads one of the fields that the timeline leaves out of a Secret.
    pub(super) fn reads_secret_fields(&self) -> bool {
        self.paths.iter().any(|path| {
            let path: Vec<_> = path.iter().map(String::as_str).collect();
            matches!(path[..], ["data" | "stringData", ..] | ["metadata", "annotations", ..])
        })
    }
}

/// Refuses an unknown variable. The crate would meet one only when the evaluation reaches it.
fn check_variables(tree: &IdedExpr) -> Result<(), String> {
    let references = tree.references();
    // The crate lists the first part of a name such as `sets.contains` as a variable.
    let is_known = |name: &str| {
        name == VARIABLE
            || ENV.types().find_type(name).is_some()
            || references.functions().iter().any(|last| ENV.function(&format!("{name}.{last}")).is_some())
    };
    match references.variables().into_iter().filter(|name| !is_known(name)).min() {
        Some(name) => Err(format!("has the unknown variable `{name}`: use `{VARIABLE}`, and put text in quotes")),
        None => Ok(()),
    }
}

/// Refuses a call of an unknown function, or with a number of arguments that the function does not take.
fn check_calls(tree: &IdedExpr) -> Result<(), String> {
    // Operators, and what macros expand to, have names that cannot be typed.
    if let Expr::Call(call) = &tree.expr
        && call.func_name.starts_with(char::is_alphabetic)
        && !call.func_name.contains('@')
    {
        let name = &call.func_name;
        let qualified = match call.target.as_deref().map(|target| &target.expr) {
            Some(Expr::Ident(first)) => ENV.function(&format!("{first}.{name}")),
            _ => None,
        };
        let is_member = call.target.is_some() && qualified.is_none();
        let Some(function) = qualified.or(ENV.function(name)) else {
            return Err(format!("has the unknown function `{name}`: check its name and its arguments"));
        };
        let count = call.args.len() + usize::from(is_member);
        if !function.overloads().any(|it| it.is_member_function() == is_member && it.arg_types().len() == count) {
            return Err(format!("calls `{name}` in a form that it does not have: check its arguments"));
        }
    }
    parts_of(tree).into_iter().try_for_each(check_calls)
}

fn collect_paths(tree: &IdedExpr, paths: &mut Vec<Vec<String>>) {
    match path_of(tree) {
        Some(path) if paths.contains(&path) => {}
        Some(path) => paths.push(path),
        None => parts_of(tree).into_iter().for_each(|part| collect_paths(part, paths)),
    }
}

/// The expressions that an expression is made of.
fn parts_of(tree: &IdedExpr) -> Vec<&IdedExpr> {
    match &tree.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.accu_init, &each.loop_step, &each.result],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&*select.operand],
        Expr::Map(map) => {
            let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => Some([&entry.key, &entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        _ => Vec::new(),
    }
}

/// The keys and indexes of an expression such as `object.spec["a"][0]`, or `None` for any other expression.
fn path_of(tree: &IdedExpr) -> Option<Vec<String>> {
    let (whole, part) = match &tree.expr {
        Expr::Ident(name) => return (name == VARIABLE).then(Vec::new),
        Expr::Select(select) => (&*select.operand, select.field.clone()),
        Expr::Call(call)
            if [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&&*call.func_name) =>
        {
            match &call.args.get(1)?.expr {
                Expr::Literal(LiteralValue::String(key)) => (&call.args[0], key.inner().to_owned()),
                Expr::Literal(LiteralValue::Int(index)) => (&call.args[0], index.inner().to_string()),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some([path_of(whole)?, vec![part]].concat())
}

/// Converts JSON as Kubernetes does. The crate's own conversion makes a count unsigned, so that `count + 1` would fail.
fn to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
