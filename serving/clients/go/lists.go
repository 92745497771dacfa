package widedeep

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
)

const quoted = `[bu]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')`

var (
	printedListPattern = regexp.MustCompile(`(?s)^(?:\[(.*)\]|array\(\[(.*)\](?:,[^\]]*)?\))$`)
	// An item between brackets is quoted, or runs to the next comma.
	itemPattern = regexp.MustCompile(`(?s)np\.\w+\(` + quoted + `\)|` + quoted + `|[^,\s\v][^,]*`)
	// NumPy puts only spaces between items.
	spacedPattern      = regexp.MustCompile(`(?s)^(?:` + quoted + `|\.\.\.,|[-+.\d\s\veE]|nan|inf|True|False|None)*$`)
	wordPattern        = regexp.MustCompile(`(?s)` + quoted + `|[^\s\v]+`)
	numpyScalarPattern = regexp.MustCompile(`(?s)^np\.(?:\w+\((.*)\)|(True|False)_)$`)
	inQuotesPattern    = regexp.MustCompile(`(?s)^[bu]?(?:"(.*)"|'(.*)')$`)
	// Python's escapes and bare double quotes, as JSON spells them.
	jsonEscapes = strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `\'`, `'`, `\x`, `\u00`, `"`, `\"`)
)

// splitList returns the items in a text's brackets, as in [1, 2], or else between its separators.
// With unwrap, the items np.int64(1) and b'1' are 1, and [deleted] is a list even with a separator.
// Without it they stay as they are, as the model may have learned them so.
func splitList(text, separator string, unwrap bool) ([]string, error) {
	inner, isPrinted := inside(printedListPattern, text)
	isSeparated := separator != "" && strings.Contains(inner, separator)
	isWord := separator != "" && inner != "" && !unwrap && !strings.ContainsAny(inner, `'",`)
	var items []string
	switch {
	case !isPrinted && separator == "":
		return []string{text}, nil
	case !isPrinted || isWord || isSeparated && strings.Contains(inner, "]"): // such as [a]|[b]
		return strings.Split(text, separator), nil
	case spacedPattern.MatchString(inner):
		items = wordPattern.FindAllString(inner, -1)
	case isSeparated && !strings.ContainsAny(inner, `'"`) && !strings.Contains(inner, ", "):
		return strings.Split(inner, separator), nil
	default:
		items = mapSlice(itemPattern.FindAllString(inner, -1), func(item string) string { return strings.TrimRight(item, whiteSpace) })
	}
	if len(items) > 1 && (slices.Contains(items, "...") || slices.Contains(items, "...,")) {
		return nil, errors.New("is a list that NumPy cut short with '...'")
	}
	for i, item := range items {
		if !unwrap && item[0] != '"' && item[0] != '\'' {
			continue
		}
		item, _ = inside(numpyScalarPattern, item)
		text, isQuoted := inside(inQuotesPattern, item)
		if items[i] = text; !isQuoted || !strings.Contains(text, `\`) {
			continue
		}
		hasByte := item[0] == 'b' && strings.Contains(text, `\x`) // which is no character
		if hasByte || json.Unmarshal([]byte(`"`+jsonEscapes.Replace(text)+`"`), &items[i]) != nil {
			return nil, errors.New("holds an item with an unknown escape")
		}
	}
	return items, nil
}

// inside returns the one of the pattern's two groups that matches, or else the text and false.
func inside(pattern *regexp.Regexp, text string) (string, bool) {
	if groups := pattern.FindStringSubmatch(text); groups != nil {
		return groups[1] + groups[2], true
	}
	return text, false
}
