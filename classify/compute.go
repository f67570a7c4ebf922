package classify

import "slices"

// doesArithmetic reports whether a tool says that it works on numbers or formulas, and
// takes nothing else. "Add" is the one verb of change that has a sense there.
func (e *evidence) doesArithmetic(d deed) bool {
	clause := e.summary.clause()
	switch {
	case d.tags == 0 && e.name.cued(cueSolve):
		return e.summary.cued(cueMath)
	case d.root() == "add":
		if clause.has(tagTo) && !clause.last().cued(cueMath) {
			return false // "Add numbers to the tally"
		}
	case d.tags != 0 && !d.is(tagPure):
		return false
	}
	takesMore := func(p *param) bool {
		return !p.scalar || p.flag || p.isID() || p.words.has(tagMoney) || p.name == "amount"
	}
	return (e.summary.cued(cueMath|cueCompute) || e.name.cued(cueMath)) && len(e.params) > 0 && e.param(takesMore) == nil
}

// onlyReturnsCode reports whether a tool that makes something says that it hands back
// the source and writes it nowhere.
func (e *evidence) onlyReturnsCode(d deed) bool {
	makes := d.rank() == tagProduce || d.rank() == tagCreate && d.source != "name"
	return makes && e.description.cued(cueUnsaved) && e.description.contents().has(tagCode) && e.param((*param).isID) == nil
}

// computes reports whether the tool works out a result from figures or a text that
// the caller supplies. A month, an id or an owner would pick stored ones.
func (e *evidence) computes() bool {
	const verbs = cueCompute | cueParse
	if !e.name.cued(verbs) && !e.summary.object().cued(cueCompute) && !e.takesMeasurements() ||
		slices.ContainsFunc(e.name, func(t term) bool { return t.is(tagRead) && !t.cued(verbs) }) { // "get_estimate"
		return false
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
		if p.required && p.scalar && !p.isID() && !p.words.cued(cuePeriod|cuePaging) {
			count++
		}
	}
	return count > 2
}
