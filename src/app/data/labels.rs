//! Text as integer codes.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::column::Problem;
use crate::app::error::{Error, Result, fail};
use crate::compiler::model::DataDeclaration;
use crate::interface::data::{Data, Values, Variable};

/// The labels of each text variable; code 1 stands for the first.
pub type Labels = BTreeMap<String, Vec<String>>;

/// Codes follow the labels' sorted order, so that they do not depend on the order of the rows.
pub(super) fn labelled(mut codes: Vec<i64>, spellings: FxHashMap<String, i64>) -> std::result::Result<Values, Problem> {
    let mut sorted: Vec<(String, i64)> =
        spellings.into_iter().map(|(text, index)| (text.nfc().collect(), index)).collect();
    sorted.sort_by_cached_key(|(label, _)| (likeness(label), label.clone()));
    let mut labels: Vec<String> = Vec::new();
    let mut code_of = vec![0; sorted.len()];
    for (label, index) in sorted {
        match labels.last() {
            Some(last) if *last == label => {}
            // Short labels, such as the genotypes AA and Aa, differ by case on purpose.
            Some(last) if label.chars().count() > 2 && likeness(last) == likeness(&label) => {
                return Err(format!(
                    "has the labels {last:?} and {label:?}; spell them alike if they are one group, or rename one"
                ));
            }
            _ => labels.push(label),
        }
        code_of[index as usize] = labels.len() as i64;
    }
    codes.iter_mut().for_each(|code| *code = code_of[*code as usize]);
    Ok(Values::Labelled { codes, labels })
}

/// Equal for labels that are probably one label typed in two ways.
fn likeness(label: &str) -> String {
    let visible = label.trim_end_matches('.').nfkc().filter(|c| !c.is_whitespace() && !c.is_control());
    visible.flat_map(char::to_lowercase).collect()
}

/// Variables that name things of one kind.
struct Factor<'a> {
    upper: Option<&'a str>,
    variables: Vec<&'a str>,
    labels: FxHashSet<&'a str>,
}

/// Gives one set of codes to variables of one kind, such as home and away teams, and lists every variable's labels.
///
/// Variables are of one kind if the same variable is their upper bound, or if their bounds agree otherwise and
/// they have a label in common.
pub fn unify(data: &mut Data, declared: &[DataDeclaration]) -> Result<Labels> {
    let mut kinds: Vec<Factor> = Vec::new();
    for DataDeclaration { name, upper, .. } in declared {
        let Some(Variable { values: Values::Labelled { labels, .. }, .. }) = data.get(name) else { continue };
        let labels = labels.iter().map(String::as_str).collect();
        let mut kind = Factor { upper: upper.as_deref(), variables: vec![name], labels };
        let is_named = kind.upper.is_some_and(|upper| upper.starts_with(char::is_alphabetic));
        let is_alike =
            |other: &mut Factor| other.upper == kind.upper && (is_named || !other.labels.is_disjoint(&kind.labels));
        for other in kinds.extract_if(.., is_alike).collect::<Vec<_>>() {
            kind.variables.extend(other.variables);
            kind.labels.extend(other.labels);
        }
        kinds.push(kind);
    }
    let mut unified = Labels::new();
    for Factor { variables, labels, .. } in kinds {
        let together = labelled(Vec::new(), labels.into_iter().map(str::to_owned).zip(0..).collect());
        let together = together.map_err(|problem| Error::Failed(format!("{} {problem}", variables.join(" with "))))?;
        if let Values::Labelled { labels, .. } = together {
            unified.extend(variables.into_iter().map(|name| (name.to_owned(), labels.clone())));
        }
    }
    relabel(data, &unified)?;
    Ok(unified)
}

/// Gives labels the codes that they have in `known`, such as those of a fit.
pub fn relabel(data: &mut Data, known: &Labels) -> Result<()> {
    for (name, known) in known {
        let Some(Variable { values: Values::Labelled { codes, labels }, origin, .. }) = data.get_mut(name) else {
            continue;
        };
        let code_of: FxHashMap<&String, i64> = known.iter().zip(1..).collect();
        let mut new_codes = Vec::new();
        for label in labels.iter() {
            match code_of.get(label) {
                Some(&code) => new_codes.push(code),
                None => fail!("{origin}: {name} has the label {label:?}, which the fitted data did not have"),
            }
        }
        codes.iter_mut().for_each(|code| *code = new_codes[*code as usize - 1]);
        labels.clone_from(known);
    }
    Ok(())
}
