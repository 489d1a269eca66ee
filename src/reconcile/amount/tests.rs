//! Seeded properties of the amount parser.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::*;

const ROUNDS: usize = 10_000;
/// Each with the signs that may stand beside its amounts.
const CURRENCIES: [(&str, [&str; 3]); 4] =
    [("JPY", ["", "¥", "円"]), ("EUR", ["", "€", "eur"]), ("USD", ["", "US$", "$"]), ("KWD", ["", "KD", "KWD"])];

fn below(rng: &mut Xoshiro256PlusPlus, bound: usize) -> usize {
    (rng.next_u64() % bound as u64) as usize
}

fn pick<T: Copy>(rng: &mut Xoshiro256PlusPlus, choices: &[T]) -> T {
    choices[below(rng, choices.len())]
}

/// An amount, and one of the ways in which a spreadsheet writes it.
struct Written {
    money: Money,
    amount: Amount,
    mark: char,
    text: String,
}

impl Written {
    fn draw(rng: &mut Xoshiro256PlusPlus) -> Self {
        let (code, signs) = pick(rng, &CURRENCIES);
        let money = Money::new(code.to_owned(), None).unwrap();
        let size = Amount::from(rng.next_u64()) % Amount::pow(10, 1 + below(rng, MAX_DIGITS) as u32);
        let (mark, other_mark) = pick(rng, &[('.', ","), (',', ".")]);

        let gap = pick(rng, &["", other_mark, other_mark, " ", "\u{a0}", "\u{202f}", "'"]);
        let group = pick(rng, &[3, 3, 2]);
        let mut number = (size / money.scale()).to_string();
        for place in (1..number.len().saturating_sub(2)).rev().step_by(group) {
            number.insert_str(place, gap);
        }
        let decimals = (money.scale() + size % money.scale()).to_string();
        let decimals = pick(rng, &[&decimals[1..], decimals[1..].trim_end_matches('0')]);
        if !decimals.is_empty() {
            number = format!("{number}{mark}{decimals}");
        }

        let currency = pick(rng, &signs);
        let space = pick(rng, &["", " ", "\u{a0}"]);
        let priced = if below(rng, 2) == 0 {
            format!("{currency}{space}{number}")
        } else {
            format!("{number}{space}{currency}")
        };
        let forms = [("", "", 1), ("+", "", 1), ("-", "", -1), ("−", "", -1), ("", "-", -1), ("(", ")", -1)];
        let (before, after, sign) = pick(rng, &forms);
        Self { money, amount: sign * size, mark, text: format!("{before}{priced}{after}") }
    }

    fn notation(&self, decimal_mark: Option<char>) -> Notation<'_> {
        Notation { money: &self.money, unit: Unit::Major, decimal_mark }
    }
}

#[test]
fn every_way_of_writing_an_amount_reads_back_exactly() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..ROUNDS {
        let written = Written::draw(&mut rng);
        let read = written.notation(Some(written.mark)).read(&written.text);
        assert_eq!(read.ok(), Some(written.amount), "{:?}", written.text);
        let shown = written.money.show(written.amount);
        assert_eq!(written.notation(Some('.')).read(&shown).ok(), Some(written.amount), "{shown:?}");
    }
}

#[test]
fn with_no_decimal_mark_given_an_amount_is_right_or_refused_as_ambiguous() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut refused = 0;
    for _ in 0..ROUNDS {
        let written = Written::draw(&mut rng);
        let learned = written.notation(None).learn([written.text.as_str()].into_iter());
        assert!(learned.decimal_mark.is_none_or(|mark| mark == written.mark), "{:?}", written.text);
        match learned.read(&written.text) {
            Ok(amount) => assert_eq!(amount, written.amount, "{:?}", written.text),
            Err(error) => {
                assert!(error.to_string().contains("--decimal-mark"), "{error}");
                refused += 1;
            }
        }
    }
    assert!((1..ROUNDS / 5).contains(&refused), "{refused} were refused");
}

#[test]
fn a_decimal_too_many_is_refused_and_never_rounded() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for _ in 0..ROUNDS {
        let written = Written::draw(&mut rng);
        let whole = written.amount / written.money.scale();
        let decimals = written.money.decimals;
        let text = format!("{whole}.{}{}", "0".repeat(decimals + below(&mut rng, 3)), 1 + below(&mut rng, 9));
        let error = written.notation(Some('.')).read(&text).unwrap_err();
        assert!(error.to_string().contains("more decimals"), "{error}");
    }
}

#[test]
fn an_exponent_is_read_only_if_no_digit_can_have_been_lost() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(5);
    for _ in 0..ROUNDS {
        let written = Written::draw(&mut rng);
        let digits = written.amount.abs().to_string();
        let exponent = digits.len() as i64 - 1 - written.money.decimals as i64;
        let padded = format!("{digits}000");
        let shown = 2 + below(&mut rng, padded.len() - 1);
        let sign = if written.amount < 0 { "-" } else { "" };
        let text = format!("{sign}{}{}{}E{exponent:+03}", &padded[..1], written.mark, &padded[1..shown]);
        let read = written.notation(None).read(&text).ok();
        assert_eq!(read, (shown >= digits.len()).then_some(written.amount), "{text:?}");
    }
}

#[test]
fn whatever_is_read_from_any_text_has_the_digits_of_that_text() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(4);
    let alphabet = Vec::from_iter("00112345678999..,, '-+()€５٣\u{a0}".chars());
    let money = Money::new("EUR".to_owned(), None).unwrap();
    let mut accepted = 0;
    for _ in 0..10 * ROUNDS {
        let text = String::from_iter((0..below(&mut rng, 24)).map(|_| pick(&mut rng, &alphabet)));
        let unit = pick(&mut rng, &[Unit::Major, Unit::Minor]);
        let decimal_mark = pick(&mut rng, &[None, Some('.'), Some(',')]);
        let Ok(amount) = (Notation { money: &money, unit, decimal_mark }).read(&text) else { continue };
        let digits = text.replace(|c: char| !c.is_numeric(), "");
        assert_eq!(amount.abs().to_string().trim_matches('0'), digits.trim_matches('0'), "{text:?}");
        assert_eq!(amount < 0, amount != 0 && text.contains(['-', '(']), "{text:?}");
        accepted += 1;
    }
    assert!(accepted > ROUNDS / 2, "only {accepted} were amounts");
}
