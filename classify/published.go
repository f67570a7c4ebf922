package classify

import (
	"slices"
	"strings"
)

// publishedFields returns the fields whose published data the words name.
func (m meaning) publishedFields() (fields tag) {
	if m.cued(cueMarket) {
		fields |= tagFinance | tagTaxContracts // options and blockchains have contracts
	}
	if m.cued(cueResearch) {
		fields |= tagHealth
	}
	if m.cued(cueLaw) {
		fields |= tagTaxContracts | tagFinance
	}
	return fields
}

// readsPublished tells a stock's dividends from those paid into an account. A word
// excuses only its own field: a "benchmark" does not make glucose readings public.
func (e *evidence) readsPublished() bool {
	subject := e.name.meaning().with(e.summary.meaning())
	for _, p := range e.params {
		if p.top && (e.isKey(p) || p.isID() && p.words.cued(cueOwned|cueDealing)) {
			subject = subject.with(p.words.meaning())
		}
	}
	published := subject.publishedFields()
	// Who owns a stock or a coin is published; who has a role is not.
	if t, _ := e.mentions(tagPermissions); t.text == "ownership" && subject.cued(cueMarket) {
		published |= tagPermissions
	}
	// A food's nutrients are the same on any day; those of a diary are not.
	if subject.cued(cueDiary) || e.needs(func(p *param) bool { return p.words.cued(cuePeriod) }) {
		published &^= tagHealth
	}
	return published != 0 && !subject.cued(cueOwned|cueMine) && !subject.is(sensitive&^published) && !e.addsPublished() &&
		(!subject.cued(cueDealing) || published&tagHealth != 0 || e.namesPublicRecord(subject.cued(cueChain)))
}

// isKey reports whether the argument says what to read. Some libraries mark none as
// required, so a leading "stock_code" counts too.
func (e *evidence) isKey(p *param) bool {
	return p.required || p == e.params[0] && p.words.cued(cueListed) && strings.HasSuffix(p.head().text, "_code")
}

// namesPublicRecord reports whether the caller says whose dealings to read in a way that
// only a public record is known by: a ticker, a block, an address on a chain. The
// balance for a symbol is one's own.
func (e *evidence) namesPublicRecord(onChain bool) bool {
	return (onChain || e.head().text != "balance") &&
		e.param(func(p *param) bool { return e.isKey(p) && (p.words.cued(cueListed) || onChain && p.free()) }) != nil
}

// addsPublished reports whether published data is only an extra, as in "loans with their interest rate".
func (e *evidence) addsPublished() bool {
	at := slices.IndexFunc(e.summary, func(t term) bool { return t.is(tagHolds) && t.is(tagPreposition) })
	return at > 0 && e.name.meaning().with(e.summary[:at].meaning()).publishedFields() == 0 &&
		!e.needs(func(p *param) bool { return p.words.meaning().publishedFields() != 0 })
}

// mentionsOwner reports whether anything ties the tool to a person or an account.
func (e *evidence) mentionsOwner() bool {
	const owner = cueOwned | cueMine | cueDealing
	return e.name.cued(owner) || e.summary.cued(owner) || e.param(func(p *param) bool { return p.top && p.words.cued(owner) }) != nil
}

// published returns the fields in which the tool speaks of public data.
func (e *evidence) published() tag {
	if e.computes() {
		return tagFinance | tagHealth | tagTaxContracts
	}
	return e.name.meaning().with(e.summary.meaning()).publishedFields()
}
