//! Regular expressions for times and rates. A JSON schema cannot do sums, so each one matches only spellings that
//! are sure to be in range. The parser also takes a few more, such as `1h90m`.

/// Three decimals are left out, since such a point could mark thousands.
const DECIMALS: &str = r"\.([0-9]{1,2}|[0-9]{4,9})";
const BELOW_60: &str = "[0-5]?[0-9]";
/// An upper-case M is months to some and minutes to others.
const UNITS: [&str; 3] = [" ?(?i:h|hrs?|hours?)", " ?(m|(?i:mins?|minutes?))", " ?(?i:s|secs?|seconds?)"];
const MILLISECONDS: &str = " ?(?i:ms|msecs?|millis|milliseconds?)";

/// The whole numbers from 1 to `most`, which must not be 0.
pub fn whole(most: u64) -> String {
    let digits = most.to_string();
    let mut forms = vec![digits.clone()];
    if digits.len() > 1 {
        forms.push(format!("[1-9][0-9]{{0,{}}}", digits.len() - 2));
    }
    // Those that are as long as `most`, and first fall below it at this digit.
    for (place, digit) in digits.bytes().map(|digit| digit - b'0').enumerate() {
        let least = u8::from(place == 0);
        if digit > least {
            forms.push(format!("{}[{least}-{}][0-9]{{{}}}", &digits[..place], digit - 1, digits.len() - place - 1));
        }
    }
    format!("({})", forms.join("|"))
}

/// The numbers from 1 to `most`, with or without decimals.
fn number(most: u64) -> String {
    if most > 1 { format!("({most}|{}({DECIMALS})?)", whole(most - 1)) } else { "1".to_owned() }
}

/// The times from one second to `most` seconds, such as `90s`, `1.5 minutes`, `1h30m` or `PT5M`. `most` is at least
/// two minutes.
pub fn time(most: u64) -> String {
    let millis = format!("[1-9][0-9]{{3,{}}}{MILLISECONDS}", most.ilog10() + 2);
    format!("({}|{millis}|PT({}))", time_in(most, UNITS, "(,? )?"), time_in(most, ["H", "M", "S"], ""))
}

fn time_in(most: u64, [hour, minute, second]: [&str; 3], gap: &str) -> String {
    let [minutes, seconds] = [minute, second].map(|unit| format!("({gap}{BELOW_60}{unit})?"));
    let mut forms = vec![format!("{}{second}", number(most))];
    for (most, unit, rest, zeros) in
        [(most / 60, minute, seconds.clone(), "(0s)"), (most / 3600, hour, minutes + &seconds, "(0m)?(0s)")]
    {
        if most > 0 {
            forms.push(format!(r"({}|0\.[1-9][0-9]{{0,8}}){unit}", number(most)));
        }
        if most > 1 {
            forms.push(format!("{}{unit}{rest}|{most}{unit}{zeros}?", whole(most - 1)));
        }
    }
    forms.join("|")
}

/// The rates from one an hour to `most` a second, such as `2/s`, `0.5/s`, `30 per minute` or `1/5s`.
pub fn rate(most: u64) -> String {
    let ([hour, minute, second], per) = (UNITS, "( ?/ ?| per )");
    let from_one = format!("{}{per}({hour}|{minute}|{second}|{})", number(most), time(3600));
    format!(r"{from_one}|0?\.0{{0,2}}[1-9][0-9]*{per}{second}|0?\.(0[2-9]|[1-9])[0-9]*{per}{minute}")
}
