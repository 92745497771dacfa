package widedeep

import (
	"math"

	"widedeep.example/client/internal/wire"
)

// With a field's name, the key of its fractions.
const fractionPrefix = "widedeep.fraction/"

// takeFractions leaves the whole part of each float64 in values. It returns nil if all were whole.
func takeFractions(values []any) *wire.Feature {
	var fractions []float32
	for i, value := range values {
		number, ok := value.(float64)
		if !ok {
			continue
		}
		whole, rest := math.Modf(number)
		fraction := float32(rest)
		// Rounded twice, 1.7 could miss the float32 of 1.7, and fall into another bin than that does.
		if float32(whole+float64(fraction)) != float32(number) {
			fraction = math.Nextafter32(fraction, float32(math.Copysign(2, rest-float64(fraction))))
		}
		if values[i] = int64(whole); fraction != 0 {
			if fractions == nil {
				fractions = make([]float32, len(values))
			}
			fractions[i] = fraction
		}
	}
	if fractions == nil {
		return nil
	}
	return &wire.Feature{Kind: &wire.Feature_FloatList{FloatList: &wire.FloatList{Value: fractions}}}
}
