package classify

import "slices"

// holdsNoRecords reports whether a read returns only reference data or ordinary things.
// A list of leave types or mail labels holds nobody's leave or mail.
func (e *evidence) holdsNoRecords() bool {
	advises := e.name.cued(cueAdvises) && e.summary.cued(cueDealing) // to suggest categories, it reads the transactions
	return !advises && !e.name.has(tagSecret) && (e.isReference() && !e.summary.object().last().is(sensitive) || e.isPlain())
}

// isPlain reports whether the name and the description agree that a read returns
// something ordinary. A sensitive word elsewhere then names the product or a use.
func (e *evidence) isPlain() bool {
	head, name, described := e.reportedOn(), e.afterVerb(), e.summary.clause()
	ordinary := head.is(tagPlain|tagReference) && !head.is(tagGeneric) && head.objects|e.head().objects == 0
	owned := name.has(tagPeople) || name.cued(cueMine) || e.summary.has(tagHR) && e.summary.cued(cueOwned)
	tells := e.description.contents().has(telling) || e.summary.has(telling&^e.name.tags())
	if !ordinary || owned || tells || e.schemasShowData() {
		return false
	}
	if head.is(tagReference) && e.needsNothing() {
		return !described.has(sensitive) || !described.last().is(sensitive) && !described.has(tagAnd)
	}
	const private = sensitive &^ tagPrivate // a private app is still an app
	return !name.has(private) && !described.has(private&^e.name.tags())
}

// schemasShowData reports whether the tool needs an owner, or returns what is telling or secret.
func (e *evidence) schemasShowData() bool {
	return e.needs(func(p *param) bool { return p.words.has(sensitive) || p.words.cued(cueOwned) }) || e.param((*param).reveals) != nil ||
		slices.ContainsFunc(e.results, func(p *param) bool { return p.words.has(telling | tagSecret) })
}

// afterVerb returns the name without the product's, as "mailbox" is in "mailbox_get_time_zone".
func (e *evidence) afterVerb() phrase {
	if i := slices.IndexFunc(e.name, func(t term) bool { return t.is(tagRead) }); i > 0 && i < len(e.name)-1 {
		return e.name[i:]
	}
	return e.name
}

// isReference reports whether the name is about how data is arranged, or about
// the connection, as opposed to the data.
func (e *evidence) isReference() bool {
	head, object := e.head(), e.name.object()
	if described := e.summary.object(); head.is(tagCorrespondence) && described.last().is(tagFolder) && !described.has(tagAnd) {
		return e.name.has(tagRead) && described.last().inflected // a list of mail folders, whatever the name calls them
	}
	// The categories of one budget come with its amounts.
	if e.needs(func(p *param) bool { return p.isID() && p.words.has(sensitive&^passing) }) ||
		e.needs((*param).isID) && e.summary.clause().has(sensitive&^passing&^e.name.tags()) {
		return false
	}
	if head.is(tagReference) {
		// The stages of an interview are the same for all; those of one night's sleep are not.
		return !object.has(sensitive&^passing) || e.needsNothing()
	}
	return head.is(tagReport) && object.has(tagReference) && !object.has(sensitive) &&
		head.objects&e.fields == 0
}

// isOrdinary reports whether the name is that of something which servers of any
// field have. A bank's products, its tasks and its own status are nobody's private data.
func (e *evidence) isOrdinary() bool {
	head := e.head()
	// The details of a product are as ordinary as the product.
	if noun := e.reportedOn(); head.objects == 0 && noun.is(tagPlain) {
		head = noun
	}
	if e.name.cued(cueItself) && !e.name.cued(cueOwned|cueDealing) {
		return true
	}
	if head.is(tagGeneric) || e.needs(func(p *param) bool { return p.words.has(e.fields) }) {
		return false
	}
	// A "summary" or a "history", which some field has among its objects, is of the data.
	return head.is(tagPlain|tagOwn|tagSignificant) || e.summary.object().cued(cueOffered) ||
		head.is(tagReport) && head.objects == 0 && e.needsNothing()
}
