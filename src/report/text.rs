//! Text with subscripts and superscripts, and its safe form in HTML, SVG, LaTeX and a terminal.
//!
//! Three control characters mark the scripts. Users' text enters through [`plain`] or [`symbol`], which remove
//! every control character, so it can never carry markup.

use super::data::Label;

const SUBSCRIPT: char = '\u{1}';
const SUPERSCRIPT: char = '\u{2}';
const END: char = '\u{3}';
const MARKS: [char; 3] = [SUBSCRIPT, SUPERSCRIPT, END];
/// Stands for the end of the SVG span that returns to the baseline.
const SPAN_END: char = '\u{4}';

/// Characters kept of a name or swept value.
const LONGEST_NAME: usize = 100;

#[rustfmt::skip]
const GREEK: [(&str, char); 15] = [
    ("alpha", 'α'), ("beta", 'β'), ("gamma", 'γ'), ("delta", 'δ'), ("epsilon", 'ε'), ("zeta", 'ζ'), ("eta", 'η'),
    ("theta", 'θ'), ("lambda", 'λ'), ("mu", 'μ'), ("nu", 'ν'), ("sigma", 'σ'), ("tau", 'τ'), ("Delta", 'Δ'),
    ("Omega", 'Ω'),
];

/// Users' text on one line, with its middle left out if it has more than `most` characters.
pub fn sentence(text: &str, most: usize) -> String {
    // XML forbids U+FFFE and U+FFFF as it does most control characters.
    let forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let characters: Vec<char> = text.chars().map(|c| if forbidden(c) { ' ' } else { c }).collect();
    abridge(&characters, most)
}

fn abridge(characters: &[char], most: usize) -> String {
    if characters.len() <= most {
        return characters.iter().collect();
    }
    let (head, tail) = (most / 2, most.saturating_sub(1) / 2);
    characters[..head].iter().chain(&['…']).chain(&characters[characters.len() - tail..]).collect()
}

/// A user's name for something, as it was typed.
pub fn plain(name: &str) -> String {
    sentence(name, LONGEST_NAME)
}

/// A parameter's name as a paper prints it: `J_z0` and `a1` get subscripts, and `zeta` its letter.
pub fn symbol(name: &str) -> String {
    let greek = |word: &str| {
        GREEK.iter().find(|(name, _)| *name == word).map_or(word.into(), |g| g.1.to_string())
    };
    let typeset = |word: &str| {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let (head, tail) = word.split_once('_').unwrap_or((stem, &word[stem.len()..]));
        let head = greek(head);
        let is_letter = head.chars().count() == 1 && head.chars().all(char::is_alphabetic);
        if (is_letter || word == "log10")
            && !tail.is_empty()
            && tail.chars().all(char::is_alphanumeric)
        {
            format!("{head}{SUBSCRIPT}{}{END}", greek(tail))
        } else {
            greek(word)
        }
    };
    plain(name).split(' ').map(typeset).collect::<Vec<_>>().join(" ")
}

/// The name and unit along an axis.
pub fn label(label: &Label) -> String {
    match label.unit.as_str() {
        "" => symbol(&label.name),
        "Msun" | "M☉" => format!("{} [M{SUBSCRIPT}⊙{END}]", symbol(&label.name)),
        unit => format!("{} [{}]", symbol(&label.name), symbol(&unit.replace("mK2", "mK²"))),
    }
}

/// A number with this many decimals, a true minus sign and no negative zero.
pub fn fixed(value: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value.abs());
    if value < 0.0 && digits.contains(|c| ('1'..='9').contains(&c)) {
        format!("−{digits}")
    } else {
        digits
    }
}

/// Ten to a power.
pub fn power_of_ten(exponent: i32) -> String {
    format!("10{SUPERSCRIPT}{}{END}", fixed(exponent.into(), 0))
}

/// The power of ten of a number's first digit.
pub fn exponent(value: f64) -> i32 {
    if value == 0.0 { 0 } else { (libm::log10(value.abs()) + 1e-12).floor() as i32 }
}

/// A number to three figures, with a power of ten if it is very large or small.
pub fn number(value: f64) -> String {
    match exponent(value) {
        _ if value == 0.0 => "0".into(),
        power @ -4..=4 => fixed(value, (2 - power).max(0) as usize),
        power => format!("{}×{}", fixed(value / libm::exp10(power.into()), 2), power_of_ten(power)),
    }
}

/// A count and its noun, such as `1 trial` or `11 trials`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The text with a capital first letter.
pub fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

/// A slight overestimate of the width of text in a Helvetica-like font, in units of the font's size.
pub fn width(text: &str) -> f64 {
    let mut size = 1.0;
    let mut total = 0.0;
    for character in text.chars() {
        match character {
            SUBSCRIPT | SUPERSCRIPT => size = 0.75,
            END => size = 1.0,
            ' ' | '.' | ',' | ':' | 'i' | 'j' | 'l' | 'f' | 't' | '[' | ']' | '/' => {
                total += 0.3 * size
            }
            'r' | '-' | '(' | ')' | '²' => total += 0.36 * size,
            'm' | 'M' | 'W' | '%' | '@' | '\u{2e80}'.. | '…' => total += size,
            '=' | '+' | '<' | '>' | '#' | '~' | '^' | '±' | '×' | '−' => total += 0.85 * size,
            'w' | 'A'..='Z' | '&' => total += 0.75 * size,
            _ => total += 0.58 * size,
        }
    }
    total
}

/// The text, without its middle if it is wider than `room` font sizes.
pub fn fitted(text: &str, room: f64) -> String {
    if width(text) <= room {
        return text.into();
    }
    let characters: Vec<char> = terminal(text).chars().collect();
    let longest = characters.len().min((room / 0.3) as usize);
    (1..=longest)
        .rev()
        .map(|most| abridge(&characters, most))
        .find(|short| width(short) <= room)
        .unwrap_or_default()
}

/// The text as the content of an HTML element.
pub fn html(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut close = "";
    for character in text.chars() {
        match character {
            SUBSCRIPT | SUPERSCRIPT => {
                let tags =
                    if character == SUBSCRIPT { ("<sub>", "</sub>") } else { ("<sup>", "</sup>") };
                out.push_str(tags.0);
                close = tags.1;
            }
            END => out.push_str(close),
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            other => out.push(other),
        }
    }
    out
}

/// The text as the plotting crate should receive it, for [`svg_scripts`] to finish.
pub fn for_svg(text: &str) -> String {
    // librsvg drops a space that opens a span, unless an invisible word joiner comes first.
    let text = text.replace(&format!("{END} "), &format!("{END}\u{2060} "));
    text.chars().chain(text.matches(END).map(|_| SPAN_END)).collect()
}

/// Turns the marks in a drawn and escaped SVG into spans. They move by `dy`, which every viewer knows.
pub fn svg_scripts(svg: &str) -> String {
    let mut out = String::with_capacity(svg.len());
    let mut back = "";
    for character in svg.chars() {
        match character {
            SUBSCRIPT | SUPERSCRIPT => {
                let shifts = if character == SUBSCRIPT {
                    ("0.28em", "-0.21em")
                } else {
                    ("-0.52em", "0.39em")
                };
                out.extend(["<tspan font-size=\"75%\" dy=\"", shifts.0, "\">"]);
                back = shifts.1;
            }
            END => out.extend(["</tspan><tspan dy=\"", back, "\">"]),
            SPAN_END => out.push_str("</tspan>"),
            other => out.push(other),
        }
    }
    out
}

/// The text in LaTeX's text mode.
pub fn latex(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            SUBSCRIPT => out.push_str("\\textsubscript{"),
            SUPERSCRIPT => out.push_str("\\textsuperscript{"),
            END => out.push('}'),
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => out.extend(['\\', character]),
            '\\' => out.push_str("\\textbackslash{}"),
            '^' => out.push_str("\\textasciicircum{}"),
            '~' => out.push_str("\\textasciitilde{}"),
            '<' | '>' | '|' => out.extend(['$', character, '$']),
            // These would join the `\\` before them, or form a ligature.
            '[' | '*' | '`' => out.extend(['{', character, '}']),
            '-' if out.ends_with('-') => out.push_str("{}-"),
            '−' => out.push_str("$-$"),
            '±' => out.push_str("$\\pm$"),
            '×' => out.push_str("$\\times$"),
            '²' => out.push_str("$^2$"),
            '–' => out.push_str("--"),
            '…' => out.push_str("\\ldots{}"),
            other => match GREEK.iter().find(|(_, letter)| *letter == other) {
                Some((name, _)) => out.extend(["$\\", name, "$"]),
                None => out.push(other),
            },
        }
    }
    out
}

/// The text without scripts, and its numbers as a program reads them.
pub fn terminal(text: &str) -> String {
    text.replace(&format!("×10{SUPERSCRIPT}"), "e")
        .replace(SUBSCRIPT, "_")
        .replace(MARKS, "")
        .replace('−', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_get_subscripts_and_words_do_not() {
        let typeset = ["J_z0", "a0", "log10 M_min", "N_alpha", "zeta", "fx_fxh", "x_", "21"]
            .map(|n| html(&symbol(n)));
        let expected = "J<sub>z0</sub>|a<sub>0</sub>|log<sub>10</sub> M<sub>min</sub>|N<sub>α</sub>|ζ|fx_fxh|x_|21";
        assert_eq!(typeset.join("|"), expected);
    }

    #[test]
    fn numbers_keep_three_figures() {
        let written =
            [0.0, 0.027_31, -12.345, 1234.6, 2.5e10, -3e-7].map(|value| terminal(&number(value)));
        assert_eq!(written, ["0", "0.0273", "-12.3", "1235", "2.50e10", "-3.00e-7"]);
        assert_eq!(fixed(-1e-9, 2), "0.00");
    }

    #[test]
    fn users_text_carries_no_markup() {
        assert_eq!(html(&plain("<b>&\u{1}x")), "&lt;b&gt;&amp; x");
        assert_eq!(latex(&plain("[\\input{a}_50%\n")), "{[}\\textbackslash{}input\\{a\\}\\_50\\% ");
    }
}
