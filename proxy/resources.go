package proxy

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/callgate/callgate/classify"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

type resourceKey struct {
	classifier *classify.Classifier
	uri        string
	open       bool
}

// resource classifies a URI. An app is open-world if the description that came
// with it declares outside domains.
func (j judge) resource(uri string, description wire.Value) *entry {
	key := resourceKey{j.policy.Classifier(), uri, classify.DeclaresDomains(description)}
	known := j.conn.firewall.resources
	e, ok := known.get(key)
	if !ok {
		e = &entry{Item: key.classifier.Resource(uri).WithApp(description)}
		if len(uri) <= maxSubjectSize/8 {
			known.put(key, e)
		}
	}
	return e
}

// resourceListing is listing for a resource. The user interface of a hidden
// tool is hidden with it.
func (j judge) resourceListing(e *entry) rules.Decision {
	d := j.listing(e.Item, nil)
	if tools := j.conn.views.tools.Load(); tools != nil && isApp(e.Name) {
		owned, shown := false, false
		for _, tool := range tools.entries {
			if strings.EqualFold(tool.app, e.Name) {
				owned, shown = true, shown || j.listing(tool.Item, tools).Action != rules.Hide
			}
		}
		if owned && !shown {
			d.Action, d.Class, d.Reason = rules.Hide, classify.ClassForbidden, "it is the user interface of a hidden tool"
		}
	}
	return d
}

func isApp(uri string) bool { return len(uri) > 3 && strings.EqualFold(uri[:3], "ui:") }

func (j judge) showsResource(uri string, description wire.Value) bool {
	return j.resourceListing(j.resource(uri, description)).Action != rules.Hide
}

// mayMention reports whether an allowed result may point at a resource, or hold
// it. What is hidden only because the caller could not fetch it, such as a web
// address, is no secret.
func (j judge) mayMention(uri string) bool {
	return mentionable(j.resourceListing(j.resource(uri, nil)))
}

func mentionable(d rules.Decision) bool {
	lacksRole := d.Barrier == rules.BarrierPermissions && d.Rule != ""
	return d.Action != rules.Hide || (d.Class < classify.ClassConfidential && d.Risk != classify.RiskForbidden && d.Barrier != rules.BarrierProtected && !lacksRole)
}

// findResource is find for a resource.
func (x *exchange) findResource(uri string) error {
	if isApp(uri) {
		if _, err := x.view(toolList, time.Time{}); err != nil {
			return err
		}
	}
	x.call = &call{entry: x.judge().resource(uri, nil)}
	if err := x.withoutStalling(func(j judge) { x.call.decision = j.resourceListing(x.call.entry) }); err != nil {
		return err
	}
	if x.call.decision.Action == rules.Hide {
		return x.notFound(classify.Resource, uri)
	}
	return nil
}

func (x *exchange) findRequestedResource() error {
	if x.params.uri.Kind() != wire.KindString {
		return invalidParams("params.uri must be a string")
	}
	uri, err := restore(x.params.uri)
	if err != nil {
		return err
	}
	return x.findResource(uri.Str())
}

func (x *exchange) readResource() error {
	if err := x.findRequestedResource(); err != nil {
		return err
	}
	return x.run()
}

// filterContents drops the parts of a read that are hidden in their own right,
// or that would be held or limited where the read itself was not.
func (x *exchange) filterContents(c *call, result wire.Value) (wire.Value, error) {
	j, dropped, kept := x.judge().forList(), false, false
	result = editElements(result, "contents", func(part wire.Value) wire.Value {
		uri := part.Get("uri").Str()
		d := j.resourceListing(j.resource(uri, nil))
		stricter := (d.Action == rules.Confirm && c.decision.Action == rules.Allow) || (d.Handling.Release != nil && !c.isLimited())
		if exactNames(part, "uri", "_meta") != nil || !mentionable(d) || (stricter && d.Class >= classify.ClassConfidential) ||
			(classify.DeclaresDomains(part) && !j.showsResource(cmp.Or(uri, c.Name), part)) {
			dropped = true
			return nil
		}
		kept = true
		return part
	})
	if dropped && !kept {
		return nil, &denial{"all of its contents are hidden"}
	}
	return result, nil
}

// dropReferences removes links to hidden resources, and embedded ones, from the
// result of a tool or a prompt.
func (j judge) dropReferences(result wire.Value) wire.Value {
	block := func(block wire.Value) wire.Value {
		embedded := block.Get("resource")
		if exactNames(block, "uri", "resource") != nil || exactNames(embedded, "uri") != nil {
			return nil
		}
		for _, uri := range []wire.Value{block.Get("uri"), embedded.Get("uri")} {
			if uri != nil && !j.mayMention(uri.Str()) {
				return nil
			}
		}
		return block
	}
	result = editElements(result, "content", block)
	return editElements(result, "messages", func(message wire.Value) wire.Value {
		if content := message.Get("content"); content.Kind() == wire.KindObject && block(content) == nil {
			return nil
		}
		return editElements(message, "content", block)
	})
}

// listResources filters each page as it comes. Resources are judged by their
// URI alone, so there is no catalog to keep.
func (x *exchange) listResources() error {
	member, address := "resources", "uri"
	if x.method != "resources/list" {
		member, address = "resourceTemplates", "uriTemplate"
	}
	if x.conn.greeting.offersApps() {
		if _, err := x.view(toolList, time.Time{}); err != nil {
			return err
		}
	}
	return x.forward(x.received, nil, editing(func(original wire.Value) (wire.Value, error) {
		j := x.judge()
		hidden := x.session.hiddenFrom(j)
		list := j.forList()
		var exposure rules.Exposure
		result := editElements(original, member, func(description wire.Value) wire.Value {
			d := list.resourceListing(j.resource(description.Get(address).Str(), description))
			if exactNames(description, address, "_meta") != nil || d.Action == rules.Hide {
				return nil
			}
			exposure |= d.Exposes & rules.SawUntrusted // unlike a tool's, this text is not pinned
			return hidden.forget(description)
		})
		x.session.noteListed(j)
		return x.privately(result, original), x.mark(exposure, x.method)
	}))
}

// complete asks for completions of a visible prompt or template, and drops those
// that name something hidden.
func (x *exchange) complete() error {
	ref, argument := x.received.Params.Get("ref"), x.received.Params.Get("argument")
	if err := cmp.Or(exactNames(ref, "type", "name", "uri"), exactNames(argument, "name")); err != nil {
		return err
	}
	var err error
	template := ""
	switch ref.Get("type").Str() {
	case "ref/prompt":
		err = x.find(promptList, ref.Get("name").Str(), time.Time{})
	case "ref/resource":
		template = ref.Get("uri").Str()
		err = x.findResource(template)
	default:
		err = invalidParams("params.ref must name a prompt or a resource")
	}
	if err != nil {
		return err
	}
	params, err := restore(x.received.Params)
	if err != nil {
		return err
	}
	if template, err = fillContext(template, argument.Get("name").Str(), params.Get("context", "arguments")); err != nil {
		return err
	}
	about := x.call
	return x.forwardAbout(withParams(x.received, params), about, x.denied(about.Item), editing(func(result wire.Value) (wire.Value, error) {
		j := x.judge()
		hidden := x.session.hiddenFrom(j)
		j = j.forList()
		return editMember(result, "completion", func(completion wire.Value) wire.Value {
			filtered := editElements(completion, "values", func(value wire.Value) wire.Value {
				text := value.Str()
				uri, _ := fillTemplate(template, argument.Get("name").Str(), text)
				if hidden.names[text] || (template != "" && !j.showsResource(uri, nil)) || (strings.Contains(text, "://") && !j.mayMention(text)) {
					return nil
				}
				return value
			})
			if !wire.Same(filtered, completion) {
				filtered = filtered.Without("total") // it would count what was dropped
			}
			return filtered
		}), x.mark(about.decision.Exposes, about.Name)
	}))
}

// Bounds on filling in a template, which could otherwise multiply a value.
const (
	maxVariables = 64
	maxFills     = 4 // of one variable
)

// fillContext fills in the variables that the agent has already chosen.
func fillContext(template, completing string, chosen wire.Value) (string, error) {
	count := 0
	for name, value := range chosen.Members() {
		if uri, filled := fillTemplate(template, name.Str(), value.Str()); filled && !name.Is(completing) {
			template = uri
		}
		if count++; count > maxVariables || len(template) > maxSubjectSize {
			return "", invalidParams(fmt.Sprintf("params.context is past the limit of %d arguments, or of %d bytes in the URI", maxVariables, maxSubjectSize))
		}
	}
	return template, nil
}

// fillTemplate puts value in the place of one variable of a URI template. If
// there is no such variable, it returns the value.
func fillTemplate(template, name, value string) (uri string, filled bool) {
	for _, operator := range []string{"", "+", "/", ".", "#"} {
		for _, variable := range []string{"{" + operator + name + "}", "{" + operator + name + "*}"} {
			if strings.Contains(template, variable) {
				return strings.Replace(template, variable, strings.TrimPrefix(operator, "+")+value, maxFills), true
			}
		}
	}
	return value, false
}
