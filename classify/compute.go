package classify

import "slices"

// doesArithmetic reports whether a tool says that it works on numbers or formulas, and
// takes nothing else. "Add" is the one verb of change that has a sense there.
func (e *evidence) doesArithmetic(d deed) bool {
	switch {
	case d.tags == 0 && e.name.cued(cueSolve):
		return e.summary[:min(len(e.summary), 6)].cued(cueMath) && e.param(func(p *param) bool { return p.namesObject() || p.isReplacement() }) == nil
	case d.root() == "add":
		// "Adds two numbers", but not "Add page numbers" or "Add numbers to the tally".
		onlyNumbers := !slices.ContainsFunc(e.summary, func(t term) bool { return t.root() != "add" && !t.cued(cueMath|cueAddend) })
		return onlyNumbers && e.summary.cued(cueMath) && len(e.params) > 0 && e.param(func(p *param) bool { return !p.isFigure() }) == nil
	}
	return false
}

// onlyReturnsCode reports whether a tool that makes something says that it hands back
// the source and writes it nowhere.
func (e *evidence) onlyReturnsCode(d deed) bool {
	makes := d.rank() == tagProduce || d.rank() == tagCreate && d.source != "name"
	return makes && e.description.cued(cueUnsaved) && e.description.contents().has(tagCode) && e.param((*param).isID) == nil &&
		!e.summary.has(telling|tagHR)
}

// computes reports whether the tool works out a result from figures or a text that
// the caller supplies. A month, an id or an owner would pick stored ones.
func (e *evidence) computes() bool {
	const verbs = cueCompute | cueParse
	if !e.name.cued(verbs) && !e.summary.object().cued(cueCompute) && !e.takesMeasurements() ||
		slices.ContainsFunc(e.name, func(t term) bool { return t.is(tagRead) && !t.cued(verbs) }) { // "get_estimate"
		return false
	}
	if e.summary.cued(cueOwned|cueMine) && e.summary.cued(cueDiary) {
		return false // "from the user's history"
	}
	figures, supplied := 0, false
	for _, p := range e.params {
		switch {
		case p.namesObject(), p.words.cued(cueOwned|cueDealing) && (!p.scalar || p.words.last().text == "number"):
			return false
		case p.flag, p.words.cued(cuePeriod | cuePaging):
		case p.scalar:
			// One number alone may be a department's or a patient's.
			figures++
			supplied = supplied || p.required && (p.words.cued(cueQuantity) || p.words.has(tagFinance|tagSalary|tagMoney))
		case p.required && e.name.cued(cueParse):
			supplied = supplied || p.object || p.head().is(tagText|tagGeneric|tagCode) || p.head().cued(cueArtifact) ||
				p.head().text == "number" || p.head().text == e.head().text
		}
	}
	return supplied || figures > 1 && e.needs(func(p *param) bool { return p.scalar && !p.flag })
}

// takesMeasurements reports whether the tool needs several figures and nothing else,
// as a formula does.
func (e *evidence) takesMeasurements() bool {
	count := 0
	for _, p := range e.params {
		if p.required && p.free() {
			return false
		}
		if p.required && (p.isFigure() || p.flag) {
			count++
		}
	}
	return count > 2
}
