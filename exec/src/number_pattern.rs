//! Patterns for `to_char` and `to_number` on numbers: PostgreSQL's, and Java's `DecimalFormat`
//! when the pattern has a `#`.
//!
//! Numbers come and go as decimal text, so every numeric type is handled without loss.

use std::iter::repeat_n;

use kiri_common::{Error, Result, SqlState};

/// Prints a number, given as plain decimal text such as `-1234.5`, by a pattern.
pub fn format_number(decimal: &str, pattern: &str) -> Result<String> {
    let number = Decimal::read(decimal)?;
    if is_java(pattern) {
        Ok(JavaPattern::compile(pattern)?.format(number))
    } else {
        Ok(Template::compile(pattern)?.format(number))
    }
}

/// Reads a number by a pattern, and returns it as plain decimal text.
pub fn parse_number(text: &str, pattern: &str) -> Result<String> {
    if is_java(pattern) {
        let number = JavaPattern::compile(pattern)?.parse(text);
        return Ok(number.ok_or_else(|| not_a_number(text))?.text());
    }
    let template = Template::compile(pattern)?;
    let number = template.parse(text).ok_or_else(|| not_a_number(text))?;
    if number.whole.len() > template.whole {
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
            .detail(format!("\"{text}\" has more whole digits than \"{pattern}\".")));
    }
    Ok(number.text())
}

/// A `#` in PostgreSQL's quoted text does not count.
fn is_java(pattern: &str) -> bool {
    pattern.split('"').step_by(2).any(|bare| bare.contains('#'))
}

fn not_a_number(text: &str) -> Error {
    Error::new(
        SqlState::INVALID_TEXT_REPRESENTATION,
        format!("invalid input syntax for type numeric: \"{text}\""),
    )
}

fn malformed(pattern: &str, detail: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid number pattern \"{pattern}\""))
        .detail(detail)
}

fn unsupported(token: &str, pattern: &str) -> Error {
    Error::new(
        SqlState::FEATURE_NOT_SUPPORTED,
        format!("\"{token}\" in pattern \"{pattern}\" is not supported"),
    )
}

/// Removes `prefix` from the front of `text`, if it is there.
fn eat(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn next_char(text: &mut &str) -> Option<char> {
    let mut chars = text.chars();
    let first = chars.next()?;
    *text = chars.as_str();
    Some(first)
}

#[derive(Default)]
struct Decimal {
    negative: bool,
    /// Without leading zeros, so empty below one.
    whole: String,
    fraction: String,
}

impl Decimal {
    fn new(negative: bool, whole: &str, fraction: &str) -> Self {
        Self { negative, whole: whole.trim_start_matches('0').into(), fraction: fraction.into() }
    }

    fn read(text: &str) -> Result<Self> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        if ["nan", "inf", "infinity"].iter().any(|word| word.eq_ignore_ascii_case(digits)) {
            return Err(Error::new(
                SqlState::FEATURE_NOT_SUPPORTED,
                format!("cannot format \"{text}\" with a number pattern"),
            ));
        }
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.len() + fraction.len() == 0
            || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
        {
            return Err(not_a_number(text));
        }
        Ok(Self::new(text.starts_with('-'), whole, fraction))
    }

    fn is_zero(&self) -> bool {
        self.whole.is_empty() && self.fraction.bytes().all(|digit| digit == b'0')
    }

    /// Multiplies by ten to the power of `places`.
    fn shift(self, places: isize) -> Self {
        let count = places.unsigned_abs();
        let zeros = "0".repeat(count);
        let Self { whole, fraction, .. } = &self;
        let (digits, point) = if places < 0 {
            (format!("{zeros}{whole}{fraction}"), whole.len())
        } else {
            let padding = zeros.get(fraction.len()..).unwrap_or("");
            (format!("{whole}{fraction}{padding}"), whole.len() + count)
        };
        let (whole, fraction) = digits.split_at_checked(point).unwrap_or((&digits, ""));
        Self::new(self.negative, whole, fraction)
    }

    /// Leaves exactly `places` decimals. A tie goes to the even digit, or else away from zero.
    fn round(self, places: usize, ties_to_even: bool) -> Self {
        let decimals = self.fraction.bytes().chain(std::iter::repeat(b'0')).take(places);
        let mut digits: Vec<u8> =
            [b'0'].into_iter().chain(self.whole.bytes()).chain(decimals).collect();
        let dropped = self.fraction.get(places..).unwrap_or("").trim_end_matches('0');
        let stays_even =
            ties_to_even && dropped == "5" && digits.last().is_some_and(|digit| digit % 2 == 0);
        if dropped >= "5" && !stays_even {
            for digit in digits.iter_mut().rev() {
                *digit = if *digit == b'9' { b'0' } else { *digit + 1 };
                if *digit != b'0' {
                    break;
                }
            }
        }
        let digits = String::from_utf8_lossy(&digits);
        let (whole, fraction) =
            digits.split_at_checked(self.whole.len() + 1).unwrap_or((&digits, ""));
        Self::new(self.negative, whole, fraction)
    }

    fn text(&self) -> String {
        let sign = if self.negative && !self.is_zero() { "-" } else { "" };
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        let point = if self.fraction.is_empty() { "" } else { "." };
        format!("{sign}{whole}{point}{}", self.fraction)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Digit,
    Point,
    Group,
    /// `MI`
    Minus,
    /// `PL`
    Plus,
    /// `SG`
    Sign,
    /// `L`, which is a space in the C locale.
    Currency,
    Literal(char),
}

/// How the sign that stands next to the digits is written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Anchored {
    /// A minus or a space before them.
    #[default]
    Plain,
    /// `S` before the last whole digit.
    Leading,
    /// `S` after it.
    Trailing,
    /// `PR`
    Brackets,
    /// Not at all, since `MI` or `SG` writes it.
    Elsewhere,
}

/// A PostgreSQL pattern.
#[derive(Default)]
struct Template {
    nodes: Vec<Node>,
    whole: usize,
    decimals: usize,
    has_point: bool,
    /// The place from which whole digits are padded with zeros.
    first_zero: Option<usize>,
    /// The decimals up to the last `0`, which `FM` keeps.
    kept_decimals: usize,
    /// `FM`: no padding.
    fill: bool,
    sign: Anchored,
}

impl Template {
    fn compile(pattern: &str) -> Result<Self> {
        let mut template = Self::default();
        let mut whole_before_sign = 0;
        let mut rest = pattern;
        while !rest.is_empty() {
            let keyword = [
                "FM", "MI", "PL", "PR", "SG", "EEEE", "RN", "TH", "SP", "V", "B", "C", "S", "D",
                "G", "L", "9", "0", ".", ",",
            ]
            .into_iter()
            .find(|word| eat(&mut rest, word) || eat(&mut rest, &word.to_ascii_lowercase()));
            let sign = match keyword {
                Some("MI" | "SG") => Anchored::Elsewhere,
                Some("PR") => Anchored::Brackets,
                Some("S") if template.has_point => Anchored::Trailing,
                Some("S") => Anchored::Leading,
                _ => Anchored::Plain,
            };
            if sign != Anchored::Plain {
                if template.sign != Anchored::Plain
                    && (template.sign, sign) != (Anchored::Elsewhere, Anchored::Elsewhere)
                {
                    return Err(malformed(pattern, "Only one of S, PR and MI or SG can be used."));
                }
                template.sign = sign;
                whole_before_sign = template.whole;
            }
            match keyword {
                Some("9" | "0") if template.sign == Anchored::Brackets => {
                    return Err(malformed(pattern, "Digits must be ahead of PR."));
                }
                Some(digit @ ("9" | "0")) => template.add_digit(digit == "0"),
                Some("." | "D") if template.has_point => {
                    return Err(malformed(pattern, "There are multiple decimal points."));
                }
                Some("." | "D") => {
                    template.has_point = true;
                    template.nodes.push(Node::Point);
                }
                Some("," | "G") => template.nodes.push(Node::Group),
                Some("MI") => template.nodes.push(Node::Minus),
                Some("PL") => template.nodes.push(Node::Plus),
                Some("SG") => template.nodes.push(Node::Sign),
                Some("L") => template.nodes.push(Node::Currency),
                Some("FM") => template.fill = true,
                Some("S" | "PR") => {}
                Some(other) => return Err(unsupported(other, pattern)),
                None => template.add_literal(&mut rest),
            }
        }
        if template.nodes.contains(&Node::Plus)
            && !matches!(template.sign, Anchored::Plain | Anchored::Elsewhere)
        {
            return Err(malformed(pattern, "PL cannot be used with S or PR."));
        }
        if template.sign == Anchored::Leading && whole_before_sign == template.whole {
            template.sign = Anchored::Trailing;
        }
        Ok(template)
    }

    fn add_digit(&mut self, zero: bool) {
        self.nodes.push(Node::Digit);
        if self.has_point {
            self.decimals += 1;
            if zero {
                self.kept_decimals = self.decimals;
            }
        } else {
            self.first_zero = self.first_zero.or(zero.then_some(self.whole));
            self.whole += 1;
        }
    }

    fn add_literal(&mut self, rest: &mut &str) {
        if eat(rest, "\\\"") {
            self.nodes.push(Node::Literal('"'));
        } else if eat(rest, "\"") {
            while let Some(c) = next_char(rest).filter(|c| *c != '"') {
                let escaped = if c == '\\' { next_char(rest) } else { None };
                self.nodes.push(Node::Literal(escaped.unwrap_or(c)));
            }
        } else {
            self.nodes.extend(next_char(rest).map(Node::Literal));
        }
    }

    /// What each digit and the point show. `None` is padding, or a decimal that `FM` drops.
    fn cells(&self, number: &Decimal) -> Vec<Option<char>> {
        let overflow = number.whole.len() > self.whole;
        let kept = match self.fill && !overflow {
            true => number.fraction.trim_end_matches('0').len().max(self.kept_decimals),
            false => self.decimals,
        };
        // A number below one shows its zero only when no decimal follows.
        let whole = if number.whole.is_empty() && kept == 0 { "0" } else { &number.whole };
        // PostgreSQL counts that zero even when hidden, so ".99" overflows.
        let overflow = overflow || self.whole == 0;
        let padding = self.whole.saturating_sub(whole.len());
        let mut cells: Vec<_> = (0..padding)
            .map(|place| self.first_zero.filter(|first| place >= *first).map(|_| '0'))
            .chain(whole.chars().take(self.whole).map(Some))
            .chain((self.decimals > 0 || (self.has_point && overflow)).then_some(Some('.')))
            .chain(
                number
                    .fraction
                    .chars()
                    .enumerate()
                    .map(|(place, digit)| (place < kept || overflow).then_some(digit)),
            )
            .collect();
        if overflow {
            cells.iter_mut().filter(|cell| **cell != Some('.')).for_each(|cell| *cell = Some('#'));
        }
        cells
    }

    fn format(&self, number: Decimal) -> String {
        let number = number.round(self.decimals, false);
        let negative = number.negative && !number.is_zero();
        let blank = (!self.fill).then_some(' ');
        let sign = Some(if negative { '-' } else { '+' });
        let minus = if negative { sign } else { blank };
        let (before, after) = match self.sign {
            Anchored::Plain => (minus, None),
            Anchored::Leading => (sign, None),
            Anchored::Trailing => (None, sign),
            Anchored::Brackets if negative => (Some('<'), Some('>')),
            Anchored::Brackets => (blank, blank),
            Anchored::Elsewhere => (None, None),
        };
        let cells = self.cells(&number);
        let first = cells.iter().position(Option::is_some);
        let last = cells.iter().rposition(Option::is_some);
        let mut cells = cells.into_iter().enumerate();
        let mut after_digit = false;
        let mut out = String::new();
        for node in &self.nodes {
            match *node {
                Node::Digit | Node::Point => {
                    let Some((place, cell)) = cells.next() else {
                        continue;
                    };
                    out.extend(before.filter(|_| Some(place) == first));
                    out.extend(cell.or(blank));
                    out.extend(after.filter(|_| Some(place) == last));
                    after_digit = cell.is_some_and(|c| c != '.');
                }
                Node::Group => out.extend(if after_digit { Some(',') } else { blank }),
                Node::Minus => out.extend(minus),
                Node::Plus => out.extend(if negative { blank } else { sign }),
                Node::Sign => out.extend(sign),
                Node::Currency => out.push(' '),
                Node::Literal(c) => out.push(c),
            }
        }
        out
    }

    /// Each node takes about one character, and text beyond the pattern is left unread.
    fn parse(&self, text: &str) -> Option<Decimal> {
        let is_data = |c: char| c.is_ascii_digit() || ".,+-".contains(c);
        let mut number = Decimal::default();
        let mut past_point = false;
        let mut rest = text;
        for node in &self.nodes {
            match *node {
                Node::Digit | Node::Point => {
                    eat(&mut rest, " ");
                    if *node == Node::Digit && number.whole.is_empty() && number.fraction.is_empty()
                    {
                        if eat(&mut rest, "-")
                            || (self.sign == Anchored::Brackets && eat(&mut rest, "<"))
                        {
                            number.negative = true;
                        } else {
                            eat(&mut rest, "+");
                        }
                    }
                    match next_char(&mut rest) {
                        Some(digit @ '0'..='9') if !past_point => number.whole.push(digit),
                        Some(digit @ '0'..='9') if number.fraction.len() < self.decimals => {
                            number.fraction.push(digit)
                        }
                        Some('.') if self.has_point => past_point = true,
                        Some('-') => number.negative = true,
                        _ => {}
                    }
                    number.negative |= self.sign == Anchored::Trailing && rest.starts_with('-');
                }
                Node::Group => _ = eat(&mut rest, ","),
                Node::Minus | Node::Sign if eat(&mut rest, "-") => number.negative = true,
                Node::Plus | Node::Sign if eat(&mut rest, "+") => {}
                Node::Literal(_) => _ = next_char(&mut rest),
                _ => rest = rest.strip_prefix(|c| !is_data(c)).unwrap_or(rest),
            }
        }
        (number.whole.len() + number.fraction.len() > 0)
            .then(|| Decimal::new(number.negative, &number.whole, &number.fraction))
    }
}

/// The text on either side of the digits of a Java pattern.
#[derive(Clone, Default, PartialEq)]
struct Affixes {
    prefix: String,
    suffix: String,
}

/// A `java.text.DecimalFormat` pattern.
#[derive(Default)]
struct JavaPattern {
    positive: Affixes,
    negative: Affixes,
    /// The power of ten that `%` or `‰` multiplies by.
    scale: isize,
    least_whole: usize,
    most_whole: usize,
    least_decimals: usize,
    most_decimals: usize,
    always_point: bool,
    group: Option<usize>,
    /// The least digits of the exponent, in scientific notation.
    exponent: Option<usize>,
}

impl JavaPattern {
    /// Beyond the range of a double, and a bound on the length of the decimal text.
    const MAX_EXPONENT: isize = 1000;

    fn compile(pattern: &str) -> Result<Self> {
        let mut rest = pattern;
        let mut this = Self::subpattern(&mut rest, pattern)?;
        this.negative = this.positive.clone();
        if eat(&mut rest, ";") && !rest.is_empty() {
            this.negative = Self::subpattern(&mut rest, pattern)?.positive;
        }
        if this.negative == this.positive {
            this.negative.prefix.insert(0, '-');
        }
        if rest.is_empty() {
            Ok(this)
        } else {
            Err(malformed(pattern, "The digits must stand together."))
        }
    }

    fn subpattern(rest: &mut &str, pattern: &str) -> Result<Self> {
        let mut this = Self::default();
        this.positive.prefix = this.affix(rest, pattern)?;
        let body = take_while(rest, |c| "#0,.".contains(c));
        if eat(rest, "E") {
            this.exponent = Some(take_while(rest, |c| c == '0').len());
        }
        this.positive.suffix = this.affix(rest, pattern)?;
        let (grouped, decimals) = body.split_once('.').unwrap_or((body, ""));
        let whole = grouped.replace(',', "");
        this.group = grouped.rsplit_once(',').map(|(_, last)| last.len());
        if whole.contains("0#")
            || decimals.contains("#0")
            || decimals.contains([',', '.'])
            || this.group == Some(0)
            || this.exponent == Some(0)
        {
            return Err(malformed(pattern, "The digits must be in the order of \"#,##0.0#E0\"."));
        }
        this.most_whole = whole.len();
        this.most_decimals = decimals.len();
        this.least_whole = whole.matches('0').count();
        this.least_decimals = decimals.matches('0').count();
        this.always_point = body.contains('.') && (whole.is_empty() || decimals.is_empty());
        // Java reads "#.##" as "0.##", and ".##" as ".0#".
        if body.contains('.') && !body.contains('0') {
            this.least_whole = whole.len().min(1);
            this.least_decimals = decimals.len().min(usize::from(whole.is_empty()));
        }
        Ok(this)
    }

    fn affix(&mut self, rest: &mut &str, pattern: &str) -> Result<String> {
        let mut text = String::new();
        let mut quoted = false;
        while let Some(c) = rest.chars().next().filter(|c| quoted || !"#0,.;".contains(*c)) {
            next_char(rest);
            match c {
                '\'' if !eat(rest, "'") => {
                    quoted = !quoted;
                    continue;
                }
                '%' if !quoted => self.scale = 2,
                '‰' if !quoted => self.scale = 3,
                '¤' if !quoted => return Err(unsupported("¤", pattern)),
                _ => {}
            }
            text.push(c);
        }
        if quoted { Err(malformed(pattern, "A quote is not closed.")) } else { Ok(text) }
    }

    fn format(&self, number: Decimal) -> String {
        let affixes = if number.negative { &self.negative } else { &self.positive };
        let number = number.shift(self.scale);
        let mut out = affixes.prefix.clone();
        match self.exponent {
            None => {
                let number = number.round(self.most_decimals, true);
                self.push_digits(&mut out, &number, self.least_whole, self.least_decimals);
            }
            Some(width) => self.push_scientific(&mut out, number, width),
        }
        out + &affixes.suffix
    }

    fn push_scientific(&self, out: &mut String, number: Decimal, width: usize) {
        // The number of whole digits, or minus that of the zeros after the point.
        let magnitude = |number: &Decimal| match number.whole.len() {
            0 => -(number.fraction.bytes().take_while(|digit| *digit == b'0').count() as isize),
            length => length as isize,
        };
        // With optional whole digits, as in "##0.#E0", the exponent is a multiple of their count.
        let engineering = self.most_whole > self.least_whole.max(1);
        let least_whole = if engineering { 1 } else { self.least_whole };
        let (mut mantissa, mut exponent) = (Decimal::default(), 0);
        if !number.is_zero() {
            let before = magnitude(&number);
            let rounded =
                number.shift(-before).round((self.most_whole + self.most_decimals).max(1), true);
            let after = before + magnitude(&rounded);
            exponent = match engineering {
                true => after - 1 - (after - 1).rem_euclid(self.most_whole as isize),
                false => after - least_whole as isize,
            };
            mantissa = rounded.shift(before - exponent);
        }
        let least_digits = self.least_whole + self.least_decimals;
        let least_decimals = least_digits.saturating_sub(mantissa.whole.len().max(least_whole));
        self.push_digits(out, &mantissa, least_whole, least_decimals);
        out.push_str(if exponent < 0 { "E-" } else { "E" });
        let digits = exponent.unsigned_abs().to_string();
        out.extend(repeat_n('0', width.saturating_sub(digits.len())));
        out.push_str(&digits);
    }

    fn push_digits(
        &self,
        out: &mut String,
        number: &Decimal,
        least_whole: usize,
        least_decimals: usize,
    ) {
        let fraction = number.fraction.trim_end_matches('0');
        let decimals = fraction.len().max(least_decimals);
        let length = number.whole.len().max(least_whole).max(usize::from(decimals == 0));
        let group = self.group.filter(|_| self.exponent.is_none());
        let whole = repeat_n('0', length - number.whole.len()).chain(number.whole.chars());
        for (digit, following) in whole.zip((0..length).rev()) {
            out.push(digit);
            if following > 0 && group.is_some_and(|size| following.is_multiple_of(size)) {
                out.push(',');
            }
        }
        if decimals > 0 || self.always_point {
            out.push('.');
        }
        out.extend(fraction.chars().chain(repeat_n('0', decimals - fraction.len())));
    }

    /// As in Java, the digits need not match the pattern, and text after the suffix is left unread.
    fn parse(&self, text: &str) -> Option<Decimal> {
        [(&self.positive, false), (&self.negative, true)]
            .into_iter()
            .filter_map(|(affixes, negative)| {
                let mut rest = text.strip_prefix(&affixes.prefix)?;
                let number = self.read_digits(&mut rest, negative)?;
                Some((rest.strip_prefix(&affixes.suffix)?.len(), number))
            })
            .min_by_key(|(unread, _)| *unread)
            .map(|(_, number)| number)
    }

    fn read_digits(&self, rest: &mut &str, negative: bool) -> Option<Decimal> {
        let whole = take_while(rest, |c| c.is_ascii_digit() || (c == ',' && self.group.is_some()))
            .replace(',', "");
        let fraction = if eat(rest, ".") { take_while(rest, |c| c.is_ascii_digit()) } else { "" };
        let mut exponent: isize = 0;
        let mut ahead = *rest;
        if eat(&mut ahead, "E") {
            let sign = if ahead.starts_with('-') { -1 } else { 1 };
            ahead = ahead.strip_prefix(['+', '-']).unwrap_or(ahead);
            let digits = take_while(&mut ahead, |c| c.is_ascii_digit());
            if !digits.is_empty() {
                exponent = sign
                    * digits.parse::<isize>().ok().filter(|size| *size <= Self::MAX_EXPONENT)?;
                *rest = ahead;
            }
        }
        (whole.len() + fraction.len() > 0)
            .then(|| Decimal::new(negative, &whole, fraction).shift(exponent - self.scale))
    }
}

fn take_while<'a>(text: &mut &'a str, accept: impl Fn(char) -> bool) -> &'a str {
    let rest = text.trim_start_matches(accept);
    let taken = text.strip_suffix(rest).unwrap_or_default();
    *text = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(run: fn(&str, &str) -> Result<String>, cases: &[(&str, &str, &str)]) {
        for (input, pattern, expected) in cases {
            let actual = run(input, pattern).map_err(|error| error.state());
            assert_eq!(actual.as_deref(), Ok(*expected), "{input} by {pattern}");
        }
    }

    #[test]
    fn formats_as_postgresql() {
        check(
            format_number,
            &[
                ("-1234.5", "9,999.99", "-1,234.50"),
                ("12", "9G999", "    12"),
                ("12", "0999", " 0012"),
                ("-0.1", "99.99", "  -.10"),
                ("0.1", "0.9", " 0.1"),
                ("0", "FM9.99", "0."),
                ("1.5", "FM9.900", "1.500"),
                ("2.5", "9", " 3"),
                ("-0.001", "0.99", " 0.00"),
                ("99.995", "99.99", " ##.##"),
                ("12", "S999", " +12"),
                ("-12", "999S", " 12-"),
                ("-12", "MI999", "- 12"),
                ("12", "SG999", "+ 12"),
                ("12", "PL99", "+ 12"),
                ("-485", "999PR", "<485>"),
                ("5", "\"No #\"9", "No # 5"),
            ],
        );
    }

    #[test]
    fn formats_as_java() {
        check(
            format_number,
            &[
                ("1256.789383", "#,###.###", "1,256.789"),
                ("0.5", "#.##", "0.5"),
                ("0.5", "#.00", ".50"),
                ("2.5", "#", "2"),
                ("3.5", "#", "4"),
                ("0.256", "#.#%", "25.6%"),
                ("-5", "$#;($#)", "($5)"),
                ("12345", "##0.##E0", "12.345E3"),
                ("0.00123", "0.#E0", "1.2E-3"),
            ],
        );
    }

    #[test]
    fn parses() {
        check(
            parse_number,
            &[
                ("12,454.8-", "99G999D9S", "-12454.8"),
                ("<485>", "999PR", "-485"),
                ("$1,234.56", "L9,999.99", "1234.56"),
                ("-774,456", "FM999G999", "-774456"),
                ("12345", "999", "123"),
                ("-1,234.5", "#,###.#", "-1234.5"),
                ("25%", "#%", "0.25"),
                ("1.5E3", "#", "1500"),
            ],
        );
    }

    #[test]
    fn refuses() {
        for (result, state) in [
            (format_number("1", "RN"), SqlState::FEATURE_NOT_SUPPORTED),
            (format_number("1", "9.9.9"), SqlState::INVALID_PARAMETER_VALUE),
            (format_number("1", "0#"), SqlState::INVALID_PARAMETER_VALUE),
            (parse_number("abc", "999"), SqlState::INVALID_TEXT_REPRESENTATION),
            (parse_number("123", "9.9"), SqlState::NUMERIC_VALUE_OUT_OF_RANGE),
        ] {
            assert_eq!(result.map_err(|error| error.state()), Err(state));
        }
    }
}
