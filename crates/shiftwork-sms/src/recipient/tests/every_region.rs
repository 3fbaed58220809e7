//! What holds in every region that libphonenumber knows.

use phonenumber::metadata::DATABASE;
use phonenumber::{Metadata, Mode};
use shiftwork_carrier::{Address, NumberType};

use super::gateways::Kind;
use super::*;

/// The plans that have mobiles, in a fixed order.
fn plans() -> Vec<&'static Metadata> {
    let has_mobiles = |plan: &&Metadata| plan.descriptors().mobile().is_some();
    let mut plans: Vec<_> = DATABASE.iter().filter(has_mobiles).collect();
    plans.retain(|plan| plan.id().len() == 2);
    plans.sort_by_key(|plan| plan.id());
    assert!(plans.len() > 240);
    plans
}

fn example(plan: &Metadata) -> String {
    let national = plan.descriptors().mobile().unwrap().example().unwrap();
    format!("{}{national}", plan.country_code())
}

#[test]
fn each_example_mobile_is_read_in_national_and_international_form() {
    let mut wrong = Vec::new();
    for plan in plans() {
        let stored = example(plan);
        let number = phonenumber::parse(None, format!("+{stored}")).unwrap();
        let [national, international, e164] = [Mode::National, Mode::International, Mode::E164]
            .map(|mode| number.format().mode(mode).to_string());
        let bare = plan.descriptors().mobile().unwrap().example().unwrap();
        for (region, typed) in [
            (plan.id(), national.as_str()),
            (plan.id(), bare),
            (plan.id(), &international),
            (plan.id(), &e164),
            (plan.id(), &stored),
            ("CN", &international),
            ("US", &format!("011 {stored}")),
        ] {
            let read = read(typed, region);
            if read.as_ref() != Ok(&stored) {
                wrong.push(format!("{typed} in {region}: {read:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_reply_from_each_example_fixed_line_keeps_its_number() {
    let numbering = numbering("US");
    for plan in plans() {
        let national = plan.descriptors().fixed_line().unwrap().example().unwrap();
        let number = format!("{}{national}", plan.country_code());
        let from = Address::new(&number, NumberType::International);
        let stored = Kind::Smpp.with(numbering, |it| it.read(&from));
        assert_eq!(
            numbering.handset(&stored),
            numbering.handset(&number),
            "{}",
            plan.id()
        );
    }
}

/// An example with its last digits changed, or any digits of a mobile's length.
fn random_number(random: &mut fastrand::Rng, plan: &Metadata) -> String {
    let (mut number, code) = (example(plan), plan.country_code().to_string());
    let lengths = plan.descriptors().mobile().unwrap().possible_length();
    let mut length = number.len();
    match random.u8(..4) {
        0 => number.truncate(length - 4),
        kind => {
            length = code.len() + usize::from(*random.choice(lengths).unwrap());
            // A national number that begins like the country code is the hardest to show.
            number = code.repeat(if kind == 1 { 2 } else { 1 });
        }
    }
    number.extend((number.len()..length).map(|_| random.digit(10)));
    format!("+{number}")
}

#[test]
fn any_number_shown_goes_back_to_the_same_handset() {
    let (plans, mut random) = (plans(), fastrand::Rng::with_seed(15));
    let mut accepted = 0;
    for home in &plans {
        for round in 0..100 {
            let plan = match round % 2 {
                0 => home,
                _ => random.choice(&plans).unwrap(),
            };
            let numbering = Numbering {
                style: random.choice([Style::Digits, Style::E164]).unwrap(),
                ..numbering(home.id())
            };
            let typed = random_number(&mut random, plan);
            // It may begin with a trunk prefix, and be too short without it.
            let Ok(number) = numbering.parse(&typed) else {
                continue;
            };
            accepted += 1;
            let case = format!("{typed} in {}", home.id());
            let shown = numbering.show(number.digits.clone());
            assert_eq!(shown, number.to_string(), "{case}");
            assert!(
                shown.starts_with('+') || numbering.style == Style::Digits,
                "{case}"
            );
            assert_eq!(
                read(&shown, home.id()).as_ref(),
                Ok(&number.digits),
                "{case}"
            );
            assert!(
                numbering
                    .spellings(&number.handset)
                    .contains(&number.digits),
                "{case}"
            );
            let listed = numbering.show(number.opt_out_entry().into());
            assert_eq!(handset(&listed, home.id()), number.handset, "{case}");

            // A gateway names it in a reply as it was given, and the reply is answered.
            for gateway in [Kind::Smpp, Kind::NationalSmpp] {
                let stored = gateway.with(numbering, |it| it.read(&it.recipient(&number.digits)));
                let answered = numbering
                    .parse(&numbering.show(stored))
                    .map(|it| it.handset);
                assert_eq!(
                    answered.as_ref(),
                    Ok(&number.handset),
                    "{case} on {gateway:?}"
                );
            }
        }
    }
    assert!(accepted > plans.len() * 90, "{accepted}");
}
