//! What each job asks of the cluster. None of it enters a key.

use serde::Deserialize;

use crate::numerics::units::{Quantity, Size, Time};

/// The settings of a profile file.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// The partition, or several with commas between them.
    pub partition: Option<String>,
    /// The account that is charged.
    pub account: Option<String>,
    /// The time limit, with a unit or as Slurm writes it.
    pub time: Option<String>,
    /// The memory of each job.
    pub memory: Option<Quantity<Size>>,
    /// The cores of each job.
    pub cpus: Option<u16>,
    /// The most tasks in one wave.
    pub max_tasks: Option<usize>,
    /// Further options for `sbatch`.
    #[serde(default)]
    pub sbatch: Vec<String>,
}

impl Resources {
    /// These settings, with those of `base` where they have none.
    pub fn or(self, base: Self) -> Self {
        Self {
            partition: self.partition.or(base.partition),
            account: self.account.or(base.account),
            time: self.time.or(base.time),
            memory: self.memory.or(base.memory),
            cpus: self.cpus.or(base.cpus),
            max_tasks: self.max_tasks.or(base.max_tasks),
            sbatch: [base.sbatch, self.sbatch].concat(),
        }
    }

    /// The cores of each job.
    pub fn cores(&self) -> u16 {
        self.cpus.unwrap_or(1)
    }

    /// The most tasks in one wave. Each counts towards `MaxJobCount`, 10,000 for a whole cluster by default.
    pub fn most_tasks(&self) -> usize {
        self.max_tasks.unwrap_or(1000)
    }

    /// The options for `sbatch`, each a plain word that is safe in an `#SBATCH` line.
    pub fn options(&self) -> Result<Vec<String>, String> {
        if !(1..=1024).contains(&self.cores()) {
            return Err(format!("cpus is {}; allowed: 1 to 1024", self.cores()));
        }
        if self.most_tasks() == 0 {
            return Err("max_tasks is 0; allowed: 1 or more".to_owned());
        }
        if let Some(odd) = self.sbatch.iter().find(|option| !option.starts_with("--")) {
            return Err(format!("{odd:?} is no long option of sbatch, such as --qos=long"));
        }
        let mut options =
            vec!["--ntasks=1".to_owned(), format!("--cpus-per-task={}", self.cores())];
        for (option, name) in [("partition", &self.partition), ("account", &self.account)] {
            let Some(name) = name else { continue };
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.,@+".contains(c))
            {
                return Err(format!(
                    "the {option} {name:?} may hold only letters, digits and _ - . , @ +"
                ));
            }
            options.push(format!("--{option}={name}"));
        }
        if let Some(time) = &self.time {
            options.push(format!("--time={}", time_limit(time)?));
        }
        options.extend(
            self.memory.map(|size| format!("--mem={}M", (size.value() / 1_048_576.0).ceil())),
        );
        Ok(options)
    }
}

/// A time limit as Slurm takes it. A plain number is minutes.
fn time_limit(time: &str) -> Result<String, String> {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if time.split([':', '-']).all(is_number) {
        return Ok(time.to_owned());
    }
    let time = time
        .parse::<Quantity<Time>>()
        .map_err(|cause| format!("time {time:?}: {cause}, or Slurm's form, such as 2:00:00"))?;
    Ok((time.value() / 60.0).ceil().to_string())
}
