package widedeep

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

var (
	// An item between brackets is quoted, or runs to the next comma.
	itemPattern = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s\v][^,]*`)
	// NumPy puts only spaces between numbers.
	spacedNumbersPattern = regexp.MustCompile(`^(?:[-+.\d\s\veE]|nan|inf)*$`)
	// Python's escapes and bare double quotes, as JSON spells them.
	jsonEscapes = strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `\'`, `'`, `\x`, `\u00`, `"`, `\"`)
)

// splitList returns the items between a text's separators, or else in its brackets, as in [1, 2].
func splitList(text, separator string) ([]string, error) {
	if separator != "" {
		return strings.Split(text, separator), nil
	}
	if !strings.HasPrefix(text, "[") || !strings.HasSuffix(text, "]") {
		return []string{text}, nil
	}
	inner := text[1 : len(text)-1]
	if spacedNumbersPattern.MatchString(inner) {
		return strings.Fields(inner), nil
	}
	items := itemPattern.FindAllString(inner, -1)
	for i, item := range items {
		last := len(item) - 1
		switch {
		case last == 0 || item[0] != '"' && item[0] != '\'' || item[last] != item[0]:
			items[i] = strings.TrimRight(item, whiteSpace)
		case !strings.Contains(item, `\`):
			items[i] = item[1:last]
		case json.Unmarshal([]byte(`"`+jsonEscapes.Replace(item[1:last])+`"`), &items[i]) != nil:
			return nil, errors.New("holds an item with an unknown escape")
		}
	}
	return items, nil
}
