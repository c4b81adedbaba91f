/ Stored tables, as the rest of the language sees them.
tables[] ==> `bbo`gaps`h`trade
(date;.Q.pv) ==> 2#enlist 2024.01.01 2024.01.02
cols h ==> `date`z
exec t from meta trade ==> "dsnffch"
select z from h where i=0 ==> ([]z:1 9)
select avg z from h ==> ([]z:enlist 4f)
select med z from h ==> ([]z:enlist 2f)
exec z from select[1]from h ==> enlist 1
select from h where z>1,date=2024.01.02 ==> ([]date:enlist 2024.01.02;z:9)
(count h;type h;count each(h;gaps)) ==> (3;98h;3 2)
count each get each tables[] ==> 24000 2 3 600
(first[h]`z;last[h]`z;h[1]`z) ==> 1 9 2
((-2#h)`z;(4#h)`z;(1 5 sublist h)`z;h`z) ==> (2 9;1 2 9 1;2 9;1 2 9)
(enlist`z)#h ==> ([]z:1 2 9)
reverse[h]`z ==> 9 2 1
?[`h;enlist(>;`z;1);();`z] ==> 2 9
value(?;`h;();();`z) ==> 1 2 9
other:h;
exec sum z from other ==> 12
pick:{[t;n]exec z from t where z>n}[h]
pick each 1 2 ==> (2 9;enlist 9)
(-9!-8!pick)2 ==> enlist 9
{exec sum z from x}peach`h`other ==> 12 12
exec z from update z:0 from h ==> 0 0 0
update z:0 from`h ==> 'noupdate stored
delete from`h ==> 'noupdate stored
`h insert(2024.01.02;1) ==> 'noupdate stored
h,:1#h ==> 'noupdate stored
@[`h;`z;neg] ==> 'noupdate stored
`z xkey`h ==> 'noupdate stored
`other insert(2024.01.02;1);(count other;count h) ==> 4 3
select prise from trade ==> 'prise did you mean price?
select from trades ==> 'trades did you mean trade?
(.Q.qp h;.Q.pf;.Q.cn h;.Q.pn`h) ==> (1b;`date;2 1;2 1)
.Q.ind[h;2 0 7 2]`z ==> 9 1 0N 9
.gw.lastTrade[("CCC";"none";"AAA")] ==> `date`sym xcols 0!([]sym:`CCC`AAA)#select by sym from trade
letters:([]date:2024.01.02;sym:`F`T`TT);@[.gw.latest`letters;"FT";15#] ==> "FT is no symbol"
@[selectFunc[`letters;2024.01.01;2024.01.02];"TF";15#] ==> "TF is no symbol"
{exec sym from .gw.latest[`letters;x]}each("TT";"FX";"F") ==> (enlist`TT;0#`;enlist`F)
(.gw.tradeStats["AAA"]`sym;count .gw.tradeStats"AB") ==> (enlist`AAA;0)
selectFunc["trade";2024.01.02;2024.01.02;("AAA";"BBB")] ==> select from trade where date=2024.01.02,sym<>`CCC
aj[`sym`time;select from trade where date=2024.01.01;bbo] ==> aj[`sym`date`time;select from trade where date=2024.01.01;bbo]
aj[`sym`time;trade;`bbo] ==> aj[`sym`date`time;trade;bbo]
/ As tools list a server's contents
(`h in key`.;count`. `h;`.[`h;`z]) ==> (1b;3;1 2 9)
.'[{(y;type x;.Q.qp x;sum .Q.pn y)};flip(`.[`gaps`h];`gaps`h)] ==> ((`gaps;98h;1b;2);(`h;98h;1b;3))
(`h in system"v";`h in system"f";`pn in key`.Q) ==> 101b
