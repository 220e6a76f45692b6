//! Finds the one score by which a study's cells and models are ranked, and says what the ranking shows.

use std::collections::{BTreeMap, BTreeSet};

use super::data::Study;
use super::scores::{Estimate, Metric, PEAK, R2, RELATIVE, SCALED_RMSE, Scores};
use super::sweep::listed;
use super::text;

/// The targets and metrics that can rank a study, in order of preference.
const CANDIDATES: [(&str, Metric); 4] =
    [("mean", R2), ("mean", SCALED_RMSE), ("signal", PEAK), ("signal", RELATIVE)];

/// The ranking of a study.
#[derive(Clone, Debug, PartialEq)]
pub struct Headline {
    /// The first test that has a suitable score.
    pub test: String,
    /// `mean` over the parameters or, where no model predicts any, `signal`.
    pub target: &'static str,
    /// The metric.
    pub metric: Metric,
    /// Best first, and never empty.
    pub ranking: Vec<Contender>,
}

/// One model in one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Contender {
    /// An index into [`Study::cells`].
    pub cell: usize,
    /// The model's name.
    pub model: String,
    /// Its headline score.
    pub score: Estimate,
}

/// Ranks the cells and, within each, the models that predict its largest set of targets.
pub fn headline(study: &Study) -> Option<Headline> {
    Headline::of(&Scores::new(study))
}

impl Headline {
    pub(super) fn of(scores: &Scores) -> Option<Self> {
        // Each sampler's holdout is of its own kind, so a single further test is the fairer one.
        let mut tests = scores.tests.clone();
        if tests.len() == 2 && scores.study.keys.iter().any(|key| key == "sampler.method") {
            tests.sort_by_key(|test| *test == "holdout");
        }
        let mut choices =
            tests.iter().flat_map(|test| CANDIDATES.map(|candidate| (test, candidate)));
        choices.find_map(|(test, (target, metric))| {
            let ranking = rank(scores, test, target, metric);
            (!ranking.is_empty()).then(|| Self { test: test.to_string(), target, metric, ranking })
        })
    }

    /// Such as `mean R²`.
    pub(super) fn title(&self) -> String {
        format!("{}{}", if self.target == "mean" { "mean " } else { "" }, self.metric.title)
    }

    pub(super) fn compares_models(&self) -> bool {
        self.ranking.iter().any(|contender| contender.model != self.ranking[0].model)
    }

    /// The cells, best first.
    pub(super) fn cells(&self) -> Vec<usize> {
        let mut seen = BTreeSet::new();
        self.ranking
            .iter()
            .map(|contender| contender.cell)
            .filter(|&cell| seen.insert(cell))
            .collect()
    }

    /// What tells a contender from the others, apart from the key `without`.
    pub(super) fn name(
        &self,
        study: &Study,
        contender: &Contender,
        without: Option<usize>,
    ) -> String {
        let model = if self.compares_models() {
            format!("model {}", text::plain(&contender.model))
        } else {
            "".into()
        };
        listed(&[&study.cell_name(contender.cell, without), &model])
    }

    /// One sentence on the best score, and one on how far to trust it.
    pub(super) fn answer(&self, study: &Study) -> [String; 2] {
        let best = &self.ranking[0];
        let trials = text::counted(best.score.trials, "trial");
        let (score, test) = (self.metric.write(best.score), text::plain(&self.test));
        let result = format!("{} {score} on test {test} ({trials})", self.title());
        let Some(second) = self.ranking.get(1) else {
            let who = listed(&[
                &format!("Model {}", text::plain(&best.model)),
                &study.cell_name(best.cell, None),
            ]);
            let caveat = match best.score.spread {
                Some(_) => "The ± is the standard deviation over trials.",
                None => "One trial cannot tell how much this score varies with the seed.",
            };
            return [format!("{who}: {result}."), caveat.into()];
        };
        let lead = (best.score.mean - second.score.mean).abs();
        let verdict = match best.score.spread.zip(second.score.spread).map(|(a, b)| a.max(b)) {
            None => "One trial cannot tell whether that is more than chance: raise `trials` to find out.".into(),
            Some(spread) if lead > spread => format!("That exceeds the spread over trials ({}).", text::number(spread)),
            Some(spread) => format!(
                "That is within the spread over trials ({}), so these trials do not separate the two.",
                text::number(spread)
            ),
        };
        let runner_up = self.name(study, second, None);
        [
            format!("Best: {}, with {result}.", self.name(study, best, None)),
            format!("It leads the next ({runner_up}) by {}. {verdict}", text::number(lead)),
        ]
    }
}

fn rank(scores: &Scores, test: &str, target: &str, metric: Metric) -> Vec<Contender> {
    let rows = scores.of_test(test);
    // A mean over some easy parameters must not beat a mean over all of them.
    let mut parameters: BTreeMap<(usize, &str), BTreeSet<&str>> = BTreeMap::new();
    for row in
        rows.iter().filter(|row| target == "mean" && !["mean", "signal"].contains(&row.target))
    {
        for &cell in row.cells.keys() {
            for model in [row.model, "combined"] {
                parameters.entry((cell, model)).or_default().insert(row.target);
            }
        }
    }
    let mut by_cell: BTreeMap<usize, Vec<Contender>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.target == target) {
        for &cell in row.cells.keys() {
            let contender = row.estimate(cell, metric).map(|score| Contender {
                cell,
                model: row.model.into(),
                score,
            });
            by_cell.entry(cell).or_default().extend(contender);
        }
    }
    let mut ranking = Vec::new();
    for (cell, contenders) in &by_cell {
        let sets: Vec<_> =
            contenders.iter().map(|entry| parameters.get(&(*cell, entry.model.as_str()))).collect();
        let largest = sets.iter().rev().max_by_key(|set| set.map(BTreeSet::len));
        ranking.extend(
            contenders
                .iter()
                .zip(&sets)
                .filter(|(_, set)| Some(*set) == largest)
                .map(|c| c.0.clone()),
        );
    }
    ranking.sort_by(|a, b| metric.loss(a.score.mean).total_cmp(&metric.loss(b.score.mean)));
    ranking
}
